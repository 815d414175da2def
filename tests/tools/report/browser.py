"""Asking headless Chromium about a page."""

import html
import json
import os
import re
import shutil
import subprocess

from tests.support.checks import skip_for_want_of

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files "
    "--enable-logging=stderr"
)
# The page allows no script but its own, so the questions are asked from a frame around it.
_HARNESS = """<!DOCTYPE html><meta charset="utf-8">
<iframe src="page.html" width="1400" height="900"></iframe><output></output>
<script>
onload = () => {
  const view = frames[0], page = view.document;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((x) => x.textContent);
  const click = (x) => x.dispatchEvent(new view.MouseEvent("click", { bubbles: true }));
  const answer = (() => { try { SCRIPT } catch (error) { return { error: `${error}` }; } })();
  document.querySelector("output").textContent = JSON.stringify(answer);
};
</script>"""


def chromium(folder, dark=False):
    """The start of a command line that keeps its profile in `folder`."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        skip_for_want_of("Chromium")
    return [
        browser,
        *_FLAGS.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),  # as root it does not start otherwise
        f"--user-data-dir={folder / 'profile'}",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
    ]


def ask(folder, page, script, dark=False):
    """What `script` returns. It has `page`, `view`, `all`, `texts` and `click`."""
    (folder / "page.html").write_bytes(page.encode())
    (folder / "harness.html").write_bytes(_HARNESS.replace("SCRIPT", script).encode())
    command = [*chromium(folder, dark), "--dump-dom", (folder / "harness.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
    assert "CONSOLE" not in done.stderr
    answer = json.loads(html.unescape(re.search(r"<output>(.*?)</output>", done.stdout, re.DOTALL)[1]))
    assert "error" not in answer, answer
    return answer
