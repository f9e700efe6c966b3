"""A command's two help pages: `--help` with the common flags, and `--help-all`."""

import argparse
import copy
from collections.abc import Sequence


class CommandParser(argparse.ArgumentParser):
    """Parses one command.

    `--help` lists the flags that are in no titled group, and those that are named in `common`.

    Args:
        examples: Command lines, which both pages end with.
        common: Flags of titled groups that `--help` lists too.
    """

    def __init__(
        self, prog: str, description: str, examples: Sequence[str], common: Sequence[str]
    ) -> None:
        super().__init__(
            prog,
            description=description,
            epilog="\n  ".join(["examples:", *(f"{prog} {line}".strip() for line in examples)]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self._common = set(common)
        self.add_argument("--help-all", action=_HelpAll, nargs=0, help="list every flag and exit")

    def format_usage(self) -> str:
        """Name only what is required, so that a mistake is not buried under fifty flags."""
        return f"usage: {self._brief_usage()}\n"

    def _brief_usage(self) -> str:
        formatter = argparse.HelpFormatter(self.prog, width=1000)
        needed = [one for one in self._actions if one.required or not one.option_strings]
        formatter.add_usage(None, needed, [], prefix="")
        return f"{formatter.format_help().strip()} [options]"

    def format_help(self) -> str:
        return self.page(every_flag=False)

    def page(self, every_flag: bool) -> str:
        shown = copy.copy(self)
        shown.usage = self._brief_usage()
        if not every_flag:
            shown._action_groups = list(map(self._common_part, self._action_groups))
        return argparse.ArgumentParser.format_help(shown)

    def _common_part(self, group: argparse._ArgumentGroup) -> argparse._ArgumentGroup:
        if group in (self._positionals, self._optionals):
            return group
        part = copy.copy(group)
        part._group_actions = [
            action for action in group._group_actions if self._common & set(action.option_strings)
        ]
        return part


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        assert isinstance(parser, CommandParser)
        print(parser.page(every_flag=True), end="")
        parser.exit()
