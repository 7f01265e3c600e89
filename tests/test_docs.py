"""The examples in the docs run, and their links and references are valid."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import msgspec
import pytest

import corecalc
from corecalc.cli import commands
from corecalc.config import Analysis
from corecalc.config.registry import OPTIONS
from corecalc.config.tables import Section
from corecalc.runtime.paths import ASSETS_DIRECTORY, SITE_DIRECTORY

PAGES = [
    SITE_DIRECTORY / "README.md",
    SITE_DIRECTORY / "CHANGELOG.md",
    *sorted((SITE_DIRECTORY / "docs").rglob("*.md")),
]


def collect_code_blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.S)
    return [pytest.param(block, id=page.name) for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ASSETS_DIRECTORY / "examples", tmp_path / "assets/examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("block", collect_code_blocks("console"))
def test_console_examples_print_documented_output(block, checkout):
    for command, *expected in (part.splitlines() for part in block.replace("\\\n", "").split("$ ")[1:]):
        program, *arguments = shlex.split(command, comments=True)
        argv = [sys.executable, "-m", "corecalc"] if program == "corecalc" else [sys.executable]
        stdout = subprocess.check_output([*argv, *arguments], encoding="utf-8")
        assert [line for line in expected if line.strip() not in stdout] == []


@pytest.mark.slow
@pytest.mark.parametrize("block", collect_code_blocks("python"))
def test_python_examples_print_documented_output(block, checkout, capsys):
    exec(block, {})
    stdout = capsys.readouterr().out
    assert all(expected in stdout for expected in re.findall(r"print\(.*  # (.*)", block))


@pytest.mark.parametrize("block", [block for block in collect_code_blocks("toml") if "format = 1" in block.values[0]])
def test_toml_examples_fit(block, checkout):
    (checkout / "analysis.toml").write_text(block, encoding="utf-8")
    assert corecalc.fit("analysis.toml").Q > 0.01


def parse_links(page):
    """Return the target file and the anchor, or "", of each link in `page`."""
    matches = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text("utf-8"))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in matches]


def parse_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    assert [target for target, _ in parse_links(page) if not target.exists()] == []
    assert [
        (target, anchor) for target, anchor in parse_links(page) if anchor and anchor not in parse_anchors(target)
    ] == []


def test_every_page_and_screenshot_is_linked():
    linked = {target for page in PAGES for target, _ in parse_links(page) if target != page}
    assert {path.resolve() for path in (*PAGES[1:], *(ASSETS_DIRECTORY / "screenshots").iterdir())} - linked == set()


def test_every_lesson_is_listed():
    documented = re.findall(r"^\| `([\w-]+)`", (SITE_DIRECTORY / "docs/guides/class.md").read_text("utf-8"), re.M)
    assert documented == list(tomllib.loads((ASSETS_DIRECTORY / "lessons.toml").read_text("utf-8")))


def test_every_setting_and_option_is_documented():
    text = (SITE_DIRECTORY / "docs/analysis-file.md").read_text("utf-8")
    names = {
        f.name
        for base in Section.__subclasses__()
        for cls in (base, *base.__subclasses__())
        if cls is not Analysis
        for f in msgspec.structs.fields(cls)
    }
    assert {name for name in names if f"`{name}`" not in text} == set()
    text = (SITE_DIRECTORY / "docs/command-and-api.md").read_text("utf-8")
    flags = {option.opts[-1] for command in commands.run_command.commands.values() for option in command.params}
    assert {flag for flag in flags if flag.startswith("--") and flag not in text} == set()
    assert {"--" + name.replace("_", "-") for name in OPTIONS} - {"--inputs"} <= flags


@pytest.mark.parametrize("name", ["inspect", "fit", "average", "bootstrap", "sample", "check", "lanczos"])
def test_docstring_names_every_argument(name):
    words = set(re.findall(r"\w+", getattr(corecalc, name).__doc__))
    assert {"source", "InputError", *OPTIONS} <= words


def test_architecture_lists_exactly_the_packages():
    documented = set(re.findall(r"^\| `([\w/.]+)`", (SITE_DIRECTORY / "docs/architecture.md").read_text("utf-8"), re.M))
    packages = {f"{path.parent.name}/" for path in (SITE_DIRECTORY / "corecalc").glob("*/__init__.py")}
    assert {name for name in documented if name.endswith("/")} == packages
