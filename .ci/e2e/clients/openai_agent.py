"""An agent of the OpenAI Agents SDK that sends only what is new, with `previous_response_id`.

python openai_agent.py whole|stream MODEL TASK PREVIOUS_RESPONSE_ID BASE_URL...

After each call of its tool it moves to the next URL, as behind a load balancer. The key is $OPENAI_API_KEY.
It prints its answer, its tool's calls, and the id of its last response.
"""

import asyncio
import itertools
import json
import sys

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from agents.result import RunResultBase
from openai import AsyncOpenAI


async def main(way: str, model: str, task: str, previous: str, *urls: str) -> None:
    set_tracing_disabled(True)
    models = itertools.cycle(OpenAIResponsesModel(model, AsyncOpenAI(base_url=url, max_retries=0)) for url in urls)
    calls: list[str] = []

    @function_tool
    def weather(city: str) -> str:
        """Tells the weather in a city."""
        calls.append(city)
        agent.model = next(models)
        return f"Sunny in {city}."

    agent: Agent[None] = Agent("Forecaster", instructions="Be brief.", model=next(models), tools=[weather])
    result: RunResultBase
    if way == "stream":
        result = Runner.run_streamed(agent, task, previous_response_id=previous or None, auto_previous_response_id=True)
        async for _event in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, task, previous_response_id=previous or None, auto_previous_response_id=True)
    print(json.dumps({"answer": result.final_output, "calls": calls, "id": result.last_response_id}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
