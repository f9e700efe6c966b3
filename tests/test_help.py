import re
import shlex

import pytest

from zach_cli.main import COMMANDS, parser


def flags_on_page(command, flag, capsys):
    with pytest.raises(SystemExit) as stopped:
        parser().parse_args([command, flag])
    assert stopped.value.code == 0
    return set(re.findall(r"--[a-z][\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_and_help_all_is_whole(command, capsys):
    brief = flags_on_page(command, "--help", capsys)
    whole = flags_on_page(command, "--help-all", capsys)
    assert len(brief) <= 20
    assert {"--help-all", *COMMANDS[command].common} <= brief <= whole
    for example in COMMANDS[command].examples:
        parsed = parser().parse_args([command, *shlex.split(example)])
        assert parsed.command == command


def test_help_all_has_the_flags_that_help_leaves_out(capsys):
    rare = {"--mixup", "--encoding", "--strategy", "--teacher"}
    assert not rare & flags_on_page("train", "--help", capsys)
    assert rare <= flags_on_page("train", "--help-all", capsys)
