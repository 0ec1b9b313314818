"""code-interpreter-v1, through E2B's official packages."""

import base64
import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from e2b import NotFoundException, TimeoutException
from e2b_code_interpreter import Sandbox

from harness import builds, deadline, sdk, wait_until
from harness.cache import INTERPRETER

pytestmark = pytest.mark.slow

SALES = "city,amount\nOslo,3\nLima,4.5\nOslo,5\n"
TOTALS = {"Lima": 4.5, "Oslo": 8}
DRAW = "import random, numpy; [random.random(), numpy.random.random()]"


def run(notebook, code, **options):
    execution = notebook.run_code(code, timeout=deadline(180), **options)
    assert not execution.error, execution.error
    return execution


def printed(notebook, code, **options):
    return "".join(run(notebook, code, **options).logs.stdout)


def check_chart(encoded):
    png = base64.b64decode(encoded, validate=True)
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    assert min(struct.unpack(">II", png[16:24])) > 300
    return png


def test_python_analyses_a_file_and_draws_a_chart(notebook, tmp_path):
    notebook.files.write("sales.csv", SALES)
    (table,) = run(notebook, "import pandas as pd; sales = pd.read_csv('sales.csv'); sales").results
    assert table.data == {"city": ["Oslo", "Lima", "Oslo"], "amount": [3, 4.5, 5]}
    assert "<td>Lima</td>" in table.html
    totals = run(notebook, "totals = sales.groupby('city').amount.sum(); totals.to_dict()")
    assert totals.results[0].json == TOTALS
    (chart,) = run(notebook, "totals.plot.bar(title='Sales');").results
    (tmp_path / "chart.png").write_bytes(check_chart(chart.png))


def test_the_javascript_sdk_does_the_same():
    seen = json.loads(sdk.run("node", Path(__file__).parent / "analyse.mjs", SALES))
    check_chart(seen.pop("png"))
    assert seen == {"totals": TOTALS, "text": "漢" * 50_000, "languages": ["python", "javascript"]}


def test_a_new_sandbox_has_the_libraries_loaded_and_no_history(make_notebook):
    code = "import sys; {'numpy', 'pandas', 'matplotlib.pyplot'} <= set(sys.modules)"
    execution = run(make_notebook(), code)
    assert (execution.text, execution.execution_count) == ("True", 1)


def test_missing_values_and_dates_are_valid_json(notebook):
    code = "import pandas as pd; pd.DataFrame({1: [None, 0.1], 'd': pd.to_datetime([0, None])})"
    assert run(notebook, code).results[0].data == {
        "1": [None, 0.1],
        "d": ["1970-01-01T00:00:00", None],
    }


def test_output_arrives_while_the_cell_runs(notebook):
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('/tmp/go'): time.sleep(0.1)"
    run(notebook, code, on_stdout=lambda _: notebook.files.write("/tmp/go", ""))


def test_split_characters_and_long_output_arrive_exactly(notebook):
    code = """
import os, time
for byte in '≤'.encode():
    os.write(1, bytes([byte]))
    time.sleep(0.1)
!python3 -c "print('漢' * 50_000)"
"""
    assert printed(notebook, code) == "≤" + "漢" * 50_000 + "\n"


@pytest.mark.parametrize(
    ("language", "code", "name", "value", "traced"),
    [
        ("python", "1 / 0", "ZeroDivisionError", "division by zero", "----> 1 1 / 0"),
        ("js", "throw new RangeError('far')", "RangeError", "far", "<anonymous>:1"),
        ("bash", "(exit 3)", "ExitStatus", "3", ""),
    ],
)
def test_an_error_is_described(notebook, language, code, name, value, traced):
    error = notebook.run_code(code, language=language, timeout=deadline(180)).error
    assert (error.name, error.value) == (name, value)
    assert traced in error.traceback


@pytest.mark.parametrize(
    ("language", "assign", "hang", "show"),
    [
        ("python", "x = 7", "import time; time.sleep(300)", "print(x)"),
        ("js", "let x = await Promise.resolve(7)", "for (;;);", "console.log(x)"),
        ("js", "let x = 7", "await new Promise(() => {})", "console.log(x)"),
        ("bash", "x=7", "while true; do sleep 300; done", "echo $x"),
    ],
)
def test_a_timeout_interrupts_the_cell_and_keeps_the_state(notebook, language, assign, hang, show):
    run(notebook, assign, language=language)
    with pytest.raises(TimeoutException):
        notebook.run_code(hang, language=language, timeout=1)
    assert printed(notebook, show, language=language) == "7\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.environ['GIVEN'])"),
        ("js", "console.log(process.env.GIVEN)"),
        ("bash", "printenv GIVEN"),
    ],
)
def test_a_cells_variables_cover_the_sandboxs_for_that_cell(notebook, language, code):
    odd = "it's $(two)\nlines"
    assert printed(notebook, code, language=language, envs={"GIVEN": odd}) == odd + "\n"
    assert printed(notebook, code, language=language) == "at ≤ create\n"


def test_a_context_is_apart_and_can_be_restarted_and_removed(notebook):
    run(notebook, "mine = 1")
    context = notebook.create_code_context(cwd="/tmp", request_timeout=deadline(180))
    assert notebook.list_code_contexts()[-1].id == context.id
    assert run(notebook, "import os; os.getcwd()", context=context).text == "/tmp"
    assert notebook.run_code("mine", context=context).error.name == "NameError"

    started = threading.Event()
    with ThreadPoolExecutor() as pool:
        code = "print(); import time; time.sleep(300)"
        cut = pool.submit(
            notebook.run_code, code, context=context, on_stdout=lambda _: started.set()
        )
        assert started.wait(deadline())
        notebook.restart_code_context(context)
        assert cut.result().error.name == "DeadKernelError"
    assert notebook.run_code("os", context=context).error.name == "NameError"

    notebook.remove_code_context(context)
    with pytest.raises(NotFoundException):
        notebook.run_code("1", context=context)


def test_javascript_imports_and_leaves_other_text_alone(notebook):
    notebook.files.write("near.mjs", "export default 1; export const two = 2;")
    code = """// import missing from 'nowhere'
import one, { two as second } from './near.mjs';
import * as path from "path"
[one, second, path.sep, `
import kept from 'fs'`]"""
    (result,) = run(notebook, code, language="js").results
    assert result.json == [1, 2, "/", "\nimport kept from 'fs'"]


def test_the_interpreter_comes_back_after_it_is_killed(make_notebook):
    notebook = make_notebook()
    notebook.commands.run("pkill -9 python3", timeout=deadline())

    def answers():
        with suppress(TimeoutException):  # which is how the SDK words a 502
            return run(notebook, "6 * 7").text == "42"

    wait_until(answers, "the interpreter", timeout=300)


def test_a_shell_that_exits_is_replaced(notebook):
    assert notebook.run_code("exit 4", language="bash").error.name == "ExitError"
    assert printed(notebook, "echo again", language="bash") == "again\n"


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/execute", {}, "`code`"),
        ("/execute", {"code": "1", "language": "cobol"}, "cobol"),
        ("/execute", {"code": "1", "language": "js", "context_id": "x"}, "not both"),
        ("/execute", {"code": "1", "env_vars": {"a=b": ""}}, "a=b"),
        ("/contexts", {"cwd": "/nowhere"}, "/nowhere"),
    ],
)
def test_a_bad_request_is_refused_by_name(interpreter_server, notebook, path, body, named):
    headers = {
        "E2b-Sandbox-Id": notebook.sandbox_id,
        "E2b-Sandbox-Port": "49999",
        "E2B-Traffic-Access-Token": notebook.traffic_access_token,
    }
    with sdk.plain_client(interpreter_server, headers) as client:
        reply = client.post(path, json=body)
    assert (reply.status_code, named in reply.json()["message"]) == (400, True), reply.text


def test_variables_survive_and_random_numbers_are_not_shared(make_notebook):
    parent, stranger = make_notebook(), make_notebook()
    draws = [run(each, DRAW).results[0].json for each in (parent, stranger)]

    run(parent, "kept = 41; random.seed(1); expected = random.Random(1).random()")
    parent.pause()
    parent.connect()
    assert run(parent, "kept + 1, random.random() == expected").text == "(42, True)"

    first, second = parent.fork(count=2)
    with first, second:
        assert [run(child, "kept").text for child in (first, second)] == ["41", "41"]
        draws += [run(each, DRAW).results[0].json for each in (parent, first, second)]
    assert len({number for draw in draws for number in draw}) == 10


def test_a_template_that_is_built_on_it_is_an_interpreter_too(interpreter_server):
    dockerfile = f"FROM {INTERPRETER}\nENV BUILT=in\nRUN echo 'answer = 42' >~/added.py"
    builds.build(interpreter_server.api, "derived", dockerfile=dockerfile, resources={})
    with Sandbox.create("derived", timeout=3600, allow_internet_access=False) as derived:
        code = "import added, os; added.answer, os.environ['BUILT']"
        assert run(derived, code).text == "(42, 'in')"
