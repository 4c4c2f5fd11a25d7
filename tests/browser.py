"""Opens a page from disk in Chromium, and returns what a script sees of it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_REPORT = """<script>addEventListener("load", () => {
  const all = (tag, read) => [...document.querySelectorAll(tag)].map(read);
  const always = {title: document.title, scripts: document.scripts.length - 1};
  document.body.textContent = JSON.stringify({...always, %s});
})</script>"""
_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
_FLAGS += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]


def seen_in_browser(page, text, fields):
    """Write `text` beside `page`. `fields` are JavaScript's, and may call `all(selector, read)`."""
    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH.")
    probed = page.with_name("probed.html")
    probed.write_text(text + _REPORT % fields)
    flags = [*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [program, *flags, f"--user-data-dir={page.with_name('profile')}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
