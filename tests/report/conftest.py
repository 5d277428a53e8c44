import html
import json
import os
import re
import shutil
import subprocess

import pytest

from intraop.report.page import page

_DRIVER = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
const $ = (selector) => document.querySelector(selector);
const settle = () => new Promise((done) => setTimeout(done, 200));
const press = (key, more) =>
  (dispatchEvent(new KeyboardEvent("keydown", { key, ...more })), settle());
addEventListener("load", async () => {
  await settle();
  const result = await (async () => { %s })().catch((error) => problems.push(`${error}`));
  document.body.textContent = JSON.stringify({ result, problems });
});
</script>"""
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1300,1000 --virtual-time-budget=20000"
)


@pytest.fixture
def browse(tmp_path):
    """Open sections in headless Chromium, run a script there, and give what it returns."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium")

    def run(sections, script):
        path = tmp_path / "report.html"
        path.write_text(page(sections).replace("<body>", "<body>" + _DRIVER % script, 1), "utf-8")
        flags = [*_FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        ran = subprocess.run([chromium, *flags, path.as_uri()], capture_output=True, timeout=120)
        answer = json.loads(html.unescape(re.search("<body>(.*)</body>", ran.stdout.decode())[1]))
        assert answer["problems"] == []
        return answer["result"]

    return run
