# /// script
# dependencies = [
#     "langchain>=1.7.1,<1.8",
#     "langchain-anthropic>=1.9.3,<1.10",
#     "langchain-google-genai>=4.6,<4.7",
#     "langchain-openai>=1.8.11,<1.9",
#     "langgraph>=1.3.6,<1.4",
#     "langgraph-checkpoint-sqlite>=3.1.2,<3.2",
# ]
# ///
"""LangGraph's standard agent, `create_agent`, with checkpoints in AsyncSqliteSaver."""

import asyncio
from contextlib import asynccontextmanager

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from script import lookup


def model_for(job):
    host = job.api_base.removesuffix("/v1")
    if job.protocol == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="bench", base_url=host)
    if job.protocol == "gemini":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(model="bench", base_url=host, api_version="v1")
    from langchain_openai import ChatOpenAI

    options = {"stream_usage": True} if job.protocol == "chat" else {"use_responses_api": True}
    return ChatOpenAI(model="bench", base_url=job.api_base, **options)


@asynccontextmanager
async def runner(job):
    from langchain.agents import create_agent

    async def run(prompt, session, on_text):
        config = {"configurable": {"thread_id": session}, "recursion_limit": 2 * job.max_turns}
        question = {"messages": [{"role": "user", "content": prompt}]}
        async for mode, item in agent.astream(question, config, stream_mode=["messages", "values"]):
            if mode == "values":
                state = item
            elif item[1]["langgraph_node"] == "model" and (text := item[0].text):
                on_text(text)
        return str(state["messages"][-1].text)

    async with AsyncSqliteSaver.from_conn_string(job.db) as saver:
        agent = create_agent(model_for(job), [lookup], checkpointer=saver)
        yield run


def read(db, session):
    # Straight from the saver: `aget_state` would first import and build the whole agent.
    async def latest_checkpoint():
        async with AsyncSqliteSaver.from_conn_string(db) as saver:
            return await saver.aget({"configurable": {"thread_id": session}})

    return asyncio.run(latest_checkpoint())["channel_values"]["messages"]
