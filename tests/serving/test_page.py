"""The explorer, driven in headless Chromium."""

import os
import shutil

import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright

from srplr import Recommender

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
MARKUP = "<img src=x onerror=alert(1)> & co"
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


def test_the_page(start_server, shop_folder, tmp_path):
    titles = pa.table({"item": ["keyboard"], "title": [MARKUP]})
    Recommender.load(shop_folder).update(items=titles, out=tmp_path)
    quiet = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with start_server(tmp_path, api_key="secret") as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        page, asked, errors = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        expect.set_options(timeout=30_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(client.base_url))
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("#confidence")).to_contain_text("most popular")

        page.get_by_label("Find an item").fill("laptop")
        page.keyboard.press("Enter")
        results, first = page.locator("#results"), page.locator("#results > li").first
        expect(first).to_contain_text(f"took Laptop took {MARKUP} soon after")
        expect(page.locator("#confidence")).to_contain_text("% chance")
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator("#taste svg")).to_have_count(8)
        plot = page.locator("#taste").inner_text()

        first.get_by_role("button", name="Dislike").press("Enter")
        expect(page.locator("#chosen")).to_contain_text(f"NOT {MARKUP}")
        expect(results.locator("strong", has_text=MARKUP)).to_have_count(0)
        expect(page.locator("#taste")).not_to_have_text(plot, use_inner_text=True)

        page.get_by_label("Query").fill("tent AND")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("character 9")
        page.get_by_label("Query").fill("tent AND category:Camping")
        page.keyboard.press("Enter")
        expect(results.locator(".name", has_text="Camping")).to_have_count(10)

        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("link", name="API").click()
        expect(page.get_by_role("heading", name="POST /recommend/batch")).to_be_visible()
        assert not errors
        assert all(url.startswith(str(client.base_url)) for url in asked)
