"""The chat command."""

from typing import Annotated

import typer

from jepa_memory.interfaces.cli.commands.options import (
    DEFAULT_USER,
    CheckpointName,
    Db,
    EncoderName,
    Log,
    Retriever,
    User,
    checkpoint_named,
)


def chat(
    db: Db = None,
    user: User = DEFAULT_USER,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    system: Annotated[str | None, typer.Option(help="Your own system prompt.", show_default=False)] = None,
    max_tokens: Annotated[int, typer.Option(min=0, help="The prompt's budget for memory.")] = 800,
    retriever: Retriever = "full",
    log: Log = True,
) -> None:
    """Talk to an assistant that remembers. Piped input is read a message a line."""
    from jepa_memory.assistant import SYSTEM, Assistant, ChatLLM
    from jepa_memory.interfaces.cli.chat.loop import run
    from jepa_memory.interfaces.cli.chat.state import Chat
    from jepa_memory.memory import Memory

    llm = ChatLLM.from_environment()

    def open_memory(name: str) -> Memory:
        return Memory(db, checkpoint=checkpoint_named(name), encoder=encoder, llm=llm, log=log)

    assistant = Assistant(
        memory=open_memory(checkpoint),
        user=user,
        system=SYSTEM if system is None else system,
        max_tokens=max_tokens,
        retriever=retriever,
    )
    try:
        run(Chat(assistant=assistant, checkpoint=checkpoint, open_memory=open_memory))
    finally:
        assistant.memory.close()
