"""A pydantic-ai agent with one shell tool, as a user of that library would write it.

python pydantic_agent.py BASE_URL MODEL TASK
"""

import subprocess
import sys
from collections.abc import AsyncIterable

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def bash(command: str) -> str:
    """Runs a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


async def read_events(_: object, events: AsyncIterable[object]) -> None:
    """With a handler for events, the agent asks for a stream."""
    async for _event in events:
        pass


def main(url: str, model: str, task: str) -> None:
    provider = OpenAIProvider(base_url=url, api_key="none")
    agent = Agent(OpenAIChatModel(model, provider=provider), tools=[bash])
    # One session plays many faults, which takes more requests than the default allows.
    limits = UsageLimits(request_limit=None)
    print(agent.run_sync(task, usage_limits=limits, event_stream_handler=read_events).output)


if __name__ == "__main__":
    main(*sys.argv[1:])
