"""Small exports in other systems' formats. Everyone in them is fictional."""

import json

MAY = 1_715_092_200  # 2024-05-07 14:30 UTC


def node(parent, role, parts, *, at=None, kind="text", **more):
    content = {"content_type": kind, "parts": parts if isinstance(parts, list) else [parts]}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **more}}


def chatgpt(id, *texts, at=MAY):
    """Without branches: the user and the assistant take turns."""
    mapping = {
        str(n): node(str(n - 1) if n else None, ("user", "assistant")[n % 2], text, at=at + n)
        for n, text in enumerate(texts)
    }
    return {"id": id, "current_node": str(len(texts) - 1), "mapping": mapping}


BRANCHED = {
    "id": "trip",
    "create_time": MAY,
    "current_node": "answer",
    "mapping": {
        "root": {"parent": None, "message": None},
        "setup": node("root", "user", "Be brief", metadata={"is_visually_hidden_from_conversation": True}),
        "kept": node("setup", "user", [{"content_type": "image_asset_pointer"}, "I live in Porto"], at=MAY + 0.25),
        "thought": node("kept", "assistant", [], kind="thoughts"),
        "call": node("thought", "assistant", "search('Porto')", recipient="web"),
        "result": node("call", "tool", "I am a web page"),
        "answer": node("result", "assistant", "Porto is lovely. \ue200cite\ue202turn0search1\ue201"),
        "edited": node("setup", "user", "I live in Oslo", at=MAY + 60),
    },
}


def _turn(uuid, parent, sender, *blocks):
    return {
        "uuid": uuid,
        "parent_message_uuid": parent,
        "sender": sender,
        "text": "This block is not supported on your current device yet.",
        "content": [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks],
        "created_at": f"2024-05-07T14:3{uuid}:00Z",
    }


CLAUDE = {
    "uuid": "snacks",
    "chat_messages": [
        _turn("1", "00000000-0000-4000-8000-000000000000", "human", "I'm allergic to peanuts"),
        _turn("2", "1", "assistant", "A first try"),
        _turn("3", "1", "assistant", {"type": "thinking", "thinking": "Hmm"}, "Noted"),
    ],
}


def saved(path, content, encoding="utf-8"):
    """A list is one object a line where the suffix says so."""
    if not isinstance(content, str):
        content = "\n".join(map(json.dumps, content)) if path.suffix == ".jsonl" else json.dumps(content)
    path.write_bytes(content.encode(encoding))
    return path
