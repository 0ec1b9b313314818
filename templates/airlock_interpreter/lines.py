"""Turns a kernel's messages into the lines that E2B's SDKs read."""

from typing import Any

Line = dict[str, Any]

TABLE_TYPE = "application/vnd.airlock.table+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    TABLE_TYPE: "data",
}
BASE64_FIELDS = ("png", "jpeg", "pdf")


def error_line(name: str, value: str, traceback: list[str]) -> Line:
    return {"type": "error", "name": name, "value": value, "traceback": "\n".join(traceback)}


def result_line(bundle: dict[str, Any], is_main: bool) -> Line:
    line = {FIELDS[kind]: value for kind, value in bundle.items() if kind in FIELDS}
    for name in BASE64_FIELDS:
        if isinstance(line.get(name), str):
            line[name] = line[name].strip()
    if extra := {kind: value for kind, value in bundle.items() if kind not in FIELDS}:
        line["extra"] = extra
    return {"type": "result", "is_main_result": is_main, **line}


def line_of(kind: str, content: dict[str, Any], now_ns: int) -> Line | None:
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": now_ns}
        case "execute_result" | "display_data" | "update_display_data":
            return result_line(content["data"], is_main=kind == "execute_result")
        case "error":
            return error_line(content["ename"], content["evalue"], content["traceback"])
    return None
