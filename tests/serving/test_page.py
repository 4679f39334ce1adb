"""The explorer and the API's reference, driven in headless Chromium."""

import os
import re
import shutil
import signal
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from srplr import Recommender

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
MARKUP = "<img src=x onerror=alert(1)> & co"
QUIET = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
STALE = re.compile("stale")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@pytest.fixture(scope="module")
def server(start_server, served_folder):
    with start_server(served_folder, api_key="secret") as client:
        client.headers["x-api-key"] = "secret"
        sequels = [{"item": f"saga-{n}", "title": f"Star saga {n}"} for n in range(13)]
        prices = [{"item": item, "cost": 5} for item in ("kettle", "hose", "compass")]
        rows = [{"item": "keyboard", "title": MARKUP}, *sequels, *prices]
        client.put("/items", json={"items": rows}).raise_for_status()
        yield client


@pytest.fixture(scope="module")
def tab(server):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        expect.set_options(timeout=60_000)
        page.set_default_timeout(60_000)
        page.emulate_media(reduced_motion="reduce")
        page.asked, page.faults = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("console", lambda note: "Policy" in note.text and page.faults.append(note.text))
        page.goto(str(server.base_url))
        yield page


@pytest.fixture
def visit(tab, server):
    def go(state="", width=1280):
        tab.set_viewport_size({"width": width, "height": 900 if width > 800 else 640})
        tab.evaluate("sessionStorage.setItem('srplr-key', 'secret')")
        tab.goto(f"{server.base_url}?{len(tab.asked)}#{state}")  # the query forces a fresh load
        settled(tab)
        return tab

    yield go
    assert not tab.faults
    assert all(url.startswith((str(server.base_url), "data:")) for url in tab.asked)


def settled(page):
    expect(page.locator("#results:not(.stale) > li").first).to_be_attached()
    return page.locator("#results .name a").all_inner_texts()


def chips(page):
    return page.locator("#chosen li span")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def submit(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


@contextmanager
def suspended(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_wrong_key_is_named_by_its_field(tab):
    submit(tab, "This server needs its API key", "wröng")
    expect(tab.locator("#key-form")).to_contain_text("Wrong key")
    submit(tab, "This server needs its API key", "secret")
    expect(tab.locator("#summary")).to_contain_text("no history")
    assert "secret" not in tab.url


def test_reload_back_and_a_shared_address_give_the_same_view(visit):
    page = visit("find=laptop")
    click(page, "Like Laptop")
    expect(page.locator("#results > li").first).to_contain_text(MARKUP)
    expect(page.locator("#results .reasons").first).to_contain_text("Laptop")
    expect(page.locator("img")).to_have_count(0)
    click(page, f"Dislike {MARKUP}")
    before = settled(page)
    submit(page, "Query", "category:Camping")
    expect(chips(page)).to_have_text(["Laptop", "Query: category:Camping", f"NOT {MARKUP}"])
    after, shared = settled(page), page.url.partition("#")[2]
    assert after != before
    page.reload()
    assert settled(page) == after
    page.go_back()
    expect(page.get_by_label("Query", exact=True)).to_have_value("")
    assert settled(page) == before
    assert settled(visit(shared)) == after
    expect(chips(page)).to_have_count(3)


def test_a_refused_query_leaves_the_one_in_force_shown_and_removable(visit):
    page = visit("query=category:Camping&find=kettle")
    submit(page, "Query", "tent AND AND hose")
    expect(page.locator("#query-form")).to_contain_text("Not applied")
    click(page, "Like Kettle")
    expect(chips(page)).to_have_text(["Kettle", "Query: category:Camping"])
    camping = settled(page)
    expect(page.locator("#query-form")).to_contain_text("Not applied")
    click(page, "Remove Query: category:Camping")
    assert settled(page) != camping


def test_a_silent_server_gives_a_notice_and_a_stale_list(visit, server):
    page = visit("like=tent")
    with suspended(server):
        click(page, "Dislike Sleeping bag")
        expect(page.locator("#notice")).to_contain_text("The server is")
        expect(page.locator("#summary")).to_have_text("This list is stale.")
        expect(page.locator("#results")).to_have_class(STALE)
    assert "Sleeping bag" not in settled(page)
    expect(page.locator("#notice")).to_be_empty()
    page.route("**/*", lambda route: route.abort())
    expect(page.locator("#notice")).to_contain_text("not answering")
    expect(page.locator("#results")).to_have_class(STALE)
    page.unroute("**/*")
    assert settled(page)


def test_a_double_click_dislikes_one_item(visit):
    page = visit("like=tent")
    page.locator("#results .dislike").first.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(chips(page)).to_have_text(["Tent", "NOT Sleeping bag"])
        settled(page)
        page.locator("#results .dislike").first.hover()


def test_stray_presses_of_enter_do_no_harm_and_there_is_an_undo(visit, server):
    page = visit("like=tent&like=kettle&like=hose")
    page.get_by_role("button", name="Remove Kettle").press("Enter")
    page.keyboard.press("Enter")
    expect(chips(page)).to_have_text(["Tent", "Hose"])
    click(page, "Undo")
    submit(page, "Find an item", "")
    with suspended(server):
        submit(page, "Find an item", "lap")
        page.keyboard.type("top")
        expect(page.locator("#found")).to_have_attribute("inert", "")
    expect(page.locator("#found:not(.stale) > li").first).to_contain_text("Laptop")
    expect(page.get_by_label("Find an item")).to_have_value("laptop")
    expect(chips(page)).to_have_text(["Tent", "Kettle", "Hose"])


def test_a_search_leads_to_all_its_matches(visit):
    page = visit("find=star saga")
    expect(page.locator("#found-count")).to_have_text("5 of 13")
    click(page, "Show more")
    expect(page.locator("#found > li")).to_have_count(13)
    expect(page.locator("#more")).to_be_hidden()


def test_a_like_on_a_phone_has_a_visible_result(visit):
    page = visit(width=360)
    first = page.locator("#found .name a").first.inner_text()
    click(page, f"Like {first}")
    expect(page.locator("#outcome")).to_contain_text(f"Liked {first}Now first: {settled(page)[0]}")
    expect(page.locator("#outcome")).to_be_in_viewport(ratio=1)
    click(page, "See list")
    expect(page.locator("#results > li").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_stored_user_each_placement_and_filters(visit, server):
    def titles(path, **request):
        return [entry["title"] for entry in server.post(path, json=request).json()["items"]]

    page, user = visit("cart=laptop&item=tent"), {"user": "shopper-3"}
    submit(page, "Pick a stored user", "nobody")
    expect(page.locator("#user-form")).to_contain_text("no user")
    submit(page, "Pick a stored user", "shopper-3")
    events = server.get("/users/shopper-3").json()["events"]
    expect(page.locator("#history .grow")).to_have_text([e["title"] for e in reversed(events)])
    ends = server.get("/dimensions").json()["dimensions"]
    shown = page.locator("#taste figure .high > span").first.inner_text()
    assert shown in {dimension["high"]["items"][0] for dimension in ends}
    for name, expected in {
        "Again": titles("/recommend", **user, seen="only"),
        "Cart": titles("/recommend", **user, cart=["laptop"]),
        "Similar": titles("/similar", **user, item="tent"),
        "Trending": titles("/trending", **user),
        "New": titles("/new", **user),
        "For you": titles("/recommend", **user),
    }.items():
        page.get_by_role("link", name=name, exact=True).click()
        assert settled(page) == expected
    page.get_by_text("Filters and boosts").click()
    page.get_by_label("Only items where").fill("cost < 9")
    page.get_by_label("Boost items where").fill("category:Garden")
    page.get_by_label("By a factor of").fill("1000")
    click(page, "Apply")
    expect(chips(page)).to_have_count(3)
    assert settled(page) == titles(
        "/recommend", **user, where="cost < 9", boost={"category:Garden": 1000}
    )
    page.get_by_role("link", name="Audience").click()
    assert (
        settled(page)[0]
        == f"User {server.post('/audience', json={'item': 'tent'}).json()['users'][0]['user']}"
    )


def test_the_reference_takes_a_key_and_runs_its_example(visit):
    page = visit()
    page.get_by_role("link", name="API").click()
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".auth-container input").first.fill("secret")
    page.keyboard.press("Enter")
    page.locator(".btn-done").first.click()
    page.locator(".opblock-summary-path[data-path='/recommend']").click()
    click(page, "Try it out")
    click(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"keyboard"')


def test_the_page_follows_the_folder_or_says_what_is_wrong(visit, served_folder, shop_tables):
    page = visit("like=tent&like=saga-1")
    page.mouse.move(0, 0)
    Recommender.load(served_folder).update(retire=["sleeping-bag"], out=served_folder)
    expect(page.locator("#results")).not_to_contain_text("Sleeping bag")
    model = Recommender.load(served_folder)
    model.set_default_where("cost < 9")
    model.save(served_folder)
    expect(page.locator("#results > li")).to_have_count(3)
    click(page, "Remove The model's filter: cost < 9")
    expect(page.locator("#results > li")).to_have_count(10)
    Recommender("rules").fit(*shop_tables, out=served_folder)
    expect(page.locator("#about")).to_contain_text("rules · 96 items")
    expect(page.locator("#ignored")).to_contain_text("saga-1")
    expect(page.locator("#taste-card")).to_be_hidden()
    (served_folder / "model.json").write_text("{")
    expect(page.locator("#notice")).to_contain_text("damaged")
    assert settled(page)
