"""Take docs/app.png, the App on the demo's pool: `python docs/write_screenshot.py [DEMO_FOLDER]`.

It needs a finished `rgr-train demo`, and `chromium` on PATH.
"""

import shutil
import sys
from pathlib import Path

import fiftyone as fo
from playwright.sync_api import sync_playwright

import rgr_data
import rgr_train

if __name__ == "__main__":
    demo = Path(sys.argv[1] if sys.argv[1:] else "rgr-demo")
    settings = rgr_data.load_settings(rgr_train.RunSettings, demo / "rgr.toml")
    with rgr_data.view(None, settings, port=0) as app, sync_playwright() as playwright:
        # In the pool's own order, one class would fill the screen.
        dataset = fo.load_dataset(app.dataset)
        dataset.save_view(
            "shuffled", dataset.match(fo.ViewField("verdict") != "surplus").sort_by("digest"), overwrite=True
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 864}, color_scheme="dark")
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.goto(f"{app.url}?view=shuffled")
        page.wait_for_selector("[data-cy=looker] canvas")
        page.get_by_role("button", name="Dismiss").click()
        page.mouse.move(0, 0)
        page.wait_for_timeout(2000)
        page.screenshot(path=Path(__file__).with_name("app.png"))
