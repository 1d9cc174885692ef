import sys
from fractions import Fraction

import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import PluginError, Registry, plugin_digests

SHARES = Registry("shares", "share", Fraction, {"half": Fraction(1, 2)})
THIRD = "from fractions import Fraction\nTHIRD = Fraction(1, 3)"


def test_a_built_in_is_imported_only_when_it_is_asked_for():
    kinds = Registry("shares", "share", float, {"pi": "math:pi", "absent": "no_such_module:X"})
    assert kinds.names() == ["pi", "absent"]
    assert kinds["pi"] == pytest.approx(3.14159265)


def test_a_plugin_follows_the_built_ins_and_loads_on_first_use(install_plugin):
    install_plugin(THIRD, version="2.5", shares={"third": "THIRD"})
    assert SHARES.names() == ["half", "third"]
    assert plugin_digests("shares")["acme"].startswith("2.5+")
    assert plugin_digests("others") == {}
    assert "acme" not in sys.modules
    assert SHARES["third"] == Fraction(1, 3)


@pytest.mark.parametrize("name", ["quarter", "acme:THIRD", "acme"])
def test_an_unknown_name_or_a_module_gets_the_names_that_exist(install_plugin, name):
    install_plugin(THIRD, shares={"third": "THIRD"})
    with pytest.raises(SkyTwinError, match=f"no share `{name}`. Choose from: half, third."):
        SHARES[name]
    assert "acme" not in sys.modules


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit(3)", "it called exit(3)"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_plugin_that_does_not_import_gets_one_warning(install_plugin, caplog, code, says):
    install_plugin(code, shares={"a": "A", "b": "B"})
    install_plugin(THIRD, package="sound", shares={"third": "THIRD"})
    assert list(SHARES.available()) == list(SHARES.available()) == ["half", "third"]
    [message] = caplog.messages
    assert "acme 1.0" in message
    assert says in message
    with pytest.raises(PluginError, match="acme"):
        SHARES["b"]


@pytest.mark.parametrize(
    ("code", "says"),
    [("THIRD = 0.33", "of type float"), ("from numbers import Real as THIRD", "as a class")],
)
def test_an_object_of_the_wrong_type_is_refused(install_plugin, code, says):
    install_plugin(code, shares={"third": "THIRD"})
    with pytest.raises(PluginError, match=rf"acme 1\.0 .* `third` {says}, but it must be an"):
        SHARES["third"]


def test_a_plugin_cannot_replace_a_built_in(install_plugin, caplog):
    install_plugin(THIRD, shares={"half": "THIRD"})
    assert SHARES["half"] == Fraction(1, 2)
    assert len(caplog.messages) == 1
    assert SHARES.available() == {"half": Fraction(1, 2)}
    [message] = caplog.messages
    assert "acme 1.0 adds the share `half`, which is ignored" in message


def test_a_name_that_two_plugins_claim_goes_to_neither(install_plugin):
    for package in ("acme", "other"):
        install_plugin(THIRD, package, shares={"third": "THIRD"})
    with pytest.raises(PluginError, match=r"other.*acme.*neither"):
        SHARES["third"]


def test_only_a_plugins_failure_is_tolerated_and_it_is_reported_once(install_plugin, caplog):
    install_plugin(THIRD, shares={"third": "THIRD"})
    for key in range(3):
        with SHARES.tolerating("third"):
            raise KeyError(key)
    [message] = caplog.messages
    assert "acme 1.0 failed in its share `third`: KeyError: 0" in message
    with pytest.raises(KeyError), SHARES.tolerating("half"):
        raise KeyError


def test_a_plugin_is_run_once_and_cannot_print_to_standard_output(install_plugin, capsys):
    install_plugin("print('banner')\n1 / 0", shares={"a": "A", "b": "B"})
    SHARES.available()
    out, err = capsys.readouterr()
    assert (out, err.count("banner")) == ("", 1)
