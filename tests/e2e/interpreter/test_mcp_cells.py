"""MCP's run_code, and the example that plots, on the interpreter."""

import base64
import os

import pytest

from harness import Cli, Sandbox
from harness.examples import run_example
from harness.mcp_host import over_stdio, text_of

pytestmark = pytest.mark.slow

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def cell(interpreter_server):
    """Runs code in one sandbox, and gives the result."""
    options = ("--template", "code-interpreter-v1", "-e", "GIVEN=by the operator")
    with (
        over_stdio(Cli(interpreter_server.client_env), *options) as host,
        Sandbox(interpreter_server.api, host.create()) as box,
    ):

        def run(code, timeout_seconds=900, **more):
            more |= {"code": code, "timeout_seconds": timeout_seconds}
            return host.begin("run_code", sandbox_id=box.id, **more).result()

        yield run


def test_variables_last_and_charts_are_images(cell):
    assert (
        text_of(cell("import os, matplotlib.pyplot as plt; given = os.environ['GIVEN']"))
        == "[no output]"
    )
    result = cell("print(given); plt.plot([1, 4, 9]); plt.show(); 6 * 7")
    text, image = result.content
    assert (text.text, result.is_error) == ("by the operator\n[image]\n42\n", False)
    assert image.mime_type == "image/png"
    assert base64.b64decode(image.data).startswith(PNG)


def test_surplus_images_and_output_are_cut(cell):
    code = f"""
from IPython.display import Image, display
for size in [(3 << 20) + 1] + [1] * 9:
    display(Image({PNG!r} + bytes(size)))
print("x" * 100_000)"""
    result = cell(code)
    assert [block.type for block in result.content] == ["text", *["image"] * 8]
    assert "bytes were cut here" in text_of(result)
    assert "images were left out" in text_of(result)


def test_failures_leave_the_context_usable(cell):
    failed = cell("kept = 5; {}['ü']")
    assert failed.is_error
    assert "KeyError: 'ü'" in text_of(failed)
    assert "\x1b" not in text_of(failed)
    assert "[stopped after 3 s" in text_of(cell("import time; time.sleep(600)", timeout_seconds=3))
    assert text_of(cell("kept")) == "5\n"
    assert text_of(cell("[1, 2].length", language="javascript")) == "2\n"


def test_the_example_saves_a_chart(tmp_path):
    done = run_example(Cli(dict(os.environ)), "chart.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "best: Oslo\n"), done.stderr
    assert (tmp_path / "chart.png").read_bytes().startswith(PNG)
