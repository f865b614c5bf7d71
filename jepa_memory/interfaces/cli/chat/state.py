"""What the chat's loop and its commands share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jepa_memory.assistant import Assistant, Turn
from jepa_memory.errors import InputError
from jepa_memory.interfaces.cli.chat.keyboard import Keyboard
from jepa_memory.memory import Memory
from jepa_memory.records import Record


@dataclass(kw_only=True)
class Chat:
    assistant: Assistant
    checkpoint: str  # as the user named it
    open_memory: Callable[[str], Memory]  # the same store with another checkpoint
    keyboard: Keyboard = field(default_factory=Keyboard)
    last: Turn | None = None

    @property
    def memory(self) -> Memory:
        return self.assistant.memory

    @property
    def user(self) -> str:
        return self.assistant.user

    @property
    def turn(self) -> Turn:
        if self.last is None:
            raise InputError("This command is about the last message. Send one first.")
        return self.last

    def records(self) -> list[Record]:
        return self.memory.list(user=self.user, kind=("fact", "message", "summary"), retired=True)

    def load_history(self) -> None:
        """Loads the editor's history from the store, so that no history file keeps what was erased."""
        messages = self.memory.list(user=self.user, kind="message")
        self.keyboard.set_history([message.text for message in messages if message.role == "user"])
