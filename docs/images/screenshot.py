"""Retakes dashboard.png from the sample data. Needs the dev extra and a chromium on PATH."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from jepa_memory import Memory
from jepa_memory.interfaces.dashboard import sample

PICTURE = Path(__file__).with_name("dashboard.png")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def take(chromium: str, url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1360, "height": 910})
        page.set_default_timeout(120_000)
        page.goto(url)
        page.locator("[class*=st-key-bad-full] button:visible").nth(4).wait_for()
        page.wait_for_selector("[data-test-script-state=notRunning]")
        page.wait_for_timeout(2000)  # for the fonts
        page.screenshot(path=PICTURE)


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        sys.exit("There is no chromium on PATH. Install it.")
    with TemporaryDirectory() as folder:
        db = str(Path(folder, "sample.db"))
        with Memory(db, llm=None) as memory:
            sample.load(memory)
        command = [sys.executable, "-m", "jepa_memory", "dashboard", "--db", db, "--user", sample.USER, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server:
            try:
                if not (url := re.search(r"http\S+", server.stdout.readline() if server.stdout else "")):
                    sys.exit("The dashboard did not start.")
                take(chromium, url[0])
            finally:
                server.terminate()
    print(f"Wrote {PICTURE} ({PICTURE.stat().st_size // 1000} KB).")


if __name__ == "__main__":
    main()
