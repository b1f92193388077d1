"""Prints the seconds that no-op steps take in LangGraph: on_langgraph.py SHAPE COUNT DATABASE."""

import operator
import sys
import time
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


class State(TypedDict):
    done: Annotated[int, operator.add]


def no_op(state: State) -> State:
    return {"done": 1}


def main(shape: str, count: int, database: str) -> None:
    def again(state: State) -> str:
        return "step" if state["done"] < count else END

    def spread(state: State) -> list[Send]:
        return [Send("step", state) for _ in range(count)]

    graph = StateGraph(State)
    graph.add_node("step", no_op)
    if shape == "sequence":
        graph.add_edge(START, "step")
        graph.add_conditional_edges("step", again)
    else:
        graph.add_conditional_edges(START, spread)
    with SqliteSaver.from_conn_string(database) as saver:
        saver.setup()
        workflow = graph.compile(checkpointer=saver)
        start: State = {"done": 0}
        began = time.perf_counter()
        result = workflow.invoke(
            start,
            {"configurable": {"thread_id": "bench"}, "recursion_limit": count + 10, "max_concurrency": 8},
            durability="sync",
        )
        seconds = time.perf_counter() - began
    assert result["done"] == count
    print(seconds)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
