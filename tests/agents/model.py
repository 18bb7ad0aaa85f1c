"""A scripted model that gives an agent something to do."""

from collections.abc import Callable

from proxy.simulator import Answer, Reply, Seen
from tests.agents.launchers import Agent

LAST_WORDS = "The command has run."


def runs(command: str, agent: Agent) -> Callable[[Seen], Reply]:
    """A simulator step that calls the agent's shell, and says `LAST_WORDS` to the result."""

    def step(seen: Seen) -> Reply:
        call = agent.shell_call(seen.json, command)
        if call is None:  # A request on the side, such as for a title.
            return Reply()
        if agent.has_tool_result(seen.json):
            return Reply(Answer(LAST_WORDS))
        return Reply(Answer("I will run it.", reasoning="This needs the shell.", calls=[call]))

    return step
