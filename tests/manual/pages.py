"""What the manual says: the commands, code and links of each page, example and command's help."""

import re
import shlex
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from docs import commands as commands_page
from tests.conftest import ROOT

MARKDOWN = [
    "README.md",
    "CONTRIBUTING.md",
    *(str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("docs/**/*.md"))),
]
_COMMENTED = [
    str(path.relative_to(ROOT))
    for pattern in ("configs/**/*.toml", "examples/*.*")
    for path in sorted(ROOT.glob(pattern))
]
commands = cache(commands_page.commands)
_SHELLS = ("sh", "bash")
_SAVE_AS = re.compile(r"Save [^`]* as\s`([^`]+)`")
_IN_A_COMMENT = re.compile(r"^(?:#(?:.*:)? +)?(skytwin [a-z].*)", re.MULTILINE)


@dataclass(frozen=True)
class Step:
    """One command, one block of Python, or a block that the reader is told to save as a file."""

    text: str
    is_python: bool = False
    saved_as: str | None = None

    @property
    def arguments(self):
        """Those of `skytwin`, or None for anything else."""
        if self.is_python or self.saved_as:
            return None
        program, *rest = shlex.split(self.text)
        return rest if re.fullmatch(r"(\S*/bin/)?skytwin", program) else None


@cache
def steps():
    """By page, in the order in which a reader meets them."""
    found = {page: list(_steps_of_markdown(page)) for page in MARKDOWN}
    for page in _COMMENTED:
        text = re.sub(r"\\\n#?", " ", (ROOT / page).read_text("utf-8"))
        found[page] = [Step(line) for line in _IN_A_COMMENT.findall(text)]
    for words, command in commands().items():
        examples = re.findall(r": `(skytwin [^`]+)`", " ".join(command.help.split()))
        found[f"{' '.join(words)} --help"] = [Step(example) for example in examples]
    return {page: own for page, own in found.items() if own}


def blocks(page, language):
    return [token.content for token in _tokens(page) if _language(token) == language]


def mentions(page):
    """Commands within a sentence, which need not be whole."""
    spans = (token.content for token in _inline(page) if token.type == "code_inline")
    return [span for span in spans if re.match(r"skytwin [a-z]", span)]


def links(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in _inline(page))
    return [target for target in targets if target and not re.match(r"https?://", target)]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    titles = (tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def _inline(page):
    return (child for token in _tokens(page) for child in token.children or ())


def _language(token):
    return token.info if token.type in ("fence", "code_block") else None


def _steps_of_markdown(page):
    tokens = _tokens(page)
    for n, token in enumerate(tokens):
        language = _language(token)
        if language in _SHELLS:
            yield from _steps_of_script(token.content)
        elif language and (told := _SAVE_AS.search(tokens[n - 2].content.replace("\n", " "))):
            yield Step(token.content, language == "python", saved_as=told[1])
        elif language == "python":
            yield Step(token.content, is_python=True)
        elif language == "yaml":
            for step in YAML(typ="safe").load(token.content).get("steps", ()):
                yield from _steps_of_script(step.get("run", ""))
        elif language is not None:
            assert not _IN_A_COMMENT.search(token.content), f"{page}: mark that block as sh"


def _steps_of_script(script):
    for line in script.replace("\\\n", " ").splitlines():
        for text in re.split(r"&&|\|\|", re.sub(r"(^|\s)#.*", "", line)):
            if text.strip():
                yield Step(" ".join(text.split()))
