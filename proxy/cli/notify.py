"""`backstay notify`."""

import typer

from proxy.cli.config import BAD_CONFIG, ConfigOption, config_from_file
from proxy.cli.output import fail, say

app = typer.Typer(no_args_is_help=True, help="Try the places that messages go to.")


@app.command()
def test(config: ConfigOption = None) -> None:
    """Send a message to each address under `notify`. Exits with 1 if one fails."""
    loaded = config_from_file(config)
    if not loaded.notify:
        fail("The config has no `notify`. Add one, as in: notify: [{url: ADDRESS}]", BAD_CONFIG)

    from proxy.notify.backlog import Message
    from proxy.notify.markup import Markup
    from proxy.notify.service import Service
    from proxy.notify.wording import LINK_PATH

    sendings = []
    for service in map(Service, loaded.notify):
        body = "This is a test: messages from backstay arrive here."
        if loaded.public_url:
            link = Markup(service.is_html).link(f"{loaded.public_url}{LINK_PATH}test")
            body += f" To check that links work on this device, open {link}"
        sendings.append((service.name, service.send(Message("backstay: test", body))))
    for number, (name, sending) in enumerate(sendings):
        if failure := sending.result():
            say(f"failed  notify[{number}] ({name}): {failure.cause}", colour="red")
        else:
            say(f"sent    notify[{number}] ({name})", colour="green")
    if failed := sum(bool(sending.result()) for _, sending in sendings):
        fail(f"{failed} of {len(sendings)} messages failed.")
