"""The tools over the Model Context Protocol, on standard input and output or on streamable HTTP."""

import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from jepa_memory.errors import JepaMemoryError
from jepa_memory.extras import needs
from jepa_memory.interfaces.tools import TOOLS, MemoryTools

with needs("mcp"):
    from mcp import types
    from mcp.server.context import ServerRequestContext
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

_INSTRUCTIONS = (
    "Long-term memory of this user. Call recall before answering anything personal, then feedback with the memories "
    "that helped. Call remember when the user states something that will still matter later."
)


async def serve(tools: MemoryTools) -> None:
    """Serve over standard input and output until the client closes them."""
    server = _server(lambda _request: tools)
    async with stdio_server() as (incoming, outgoing):
        # The SDK diverts the descriptor, but a library's print would wait in Python's buffer until it is restored.
        with redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


def http_transport(max_bytes: int) -> StreamableHTTPSessionManager:
    """Serves the tools in each request's `state.tools`. It keeps no session, so each request's own key decides."""
    server = _server(lambda request: request.state.tools)
    return StreamableHTTPSessionManager(server, stateless=True, json_response=True, max_request_body_size=max_bytes)


def _server(tools_for: Callable[[Any], MemoryTools]) -> Server[Any]:
    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(name) for name in TOOLS])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tools = tools_for(context.request)
        try:
            result = await asyncio.to_thread(tools.call, params.name, params.arguments or {})
        except JepaMemoryError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = json.dumps(result, ensure_ascii=False)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)

    return Server(
        "jepa-memory",
        version=version("jepa-memory"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(name: str) -> types.Tool:
    tool = TOOLS[name]
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=False
    )
    return types.Tool(name=name, description=tool.description(), input_schema=tool.parameters(), annotations=hints)
