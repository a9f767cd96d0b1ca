"""Uses the pages in Chromium as a reader would. browser.rs sets up what they show."""

import json
import os
import shutil
import sys
from itertools import product
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from playwright.sync_api import Browser, Page, expect, sync_playwright

SIZES = {"wide": {"width": 1200, "height": 900}, "phone": {"width": 360, "height": 740}}
QUESTIONS = [
    "What was promised",
    "What came out",
    "How many times it was tried",
    "Who vouches for that",
]
SHOWN = ["<script>alert(1)</script>", "[x](javascript:alert(3))", "\\u001b[2J", "\\u202edesrever"]
NEVER_SHOWN = "\x07\x1b\x9b\u202e\u2066\uffff"
MARKDOWN_TAGS = {"H2", "H3", "P", "UL", "LI", "STRONG", "CODE"}
MARKDOWN_TAGS |= {"TABLE", "THEAD", "TBODY", "TR", "TH", "TD"}


def journey(browser: Browser, url: str, token: str) -> None:
    """From the list through a search to a seal's receipt, with JavaScript off."""
    stranger = browser.new_context(http_credentials={"username": "", "password": "wrong"})
    assert stranger.new_page().goto(url).status == 401

    credentials = {"username": "registrar", "password": token}
    page = browser.new_context(java_script_enabled=False, http_credentials=credentials).new_page()
    page.goto(url)
    names = page.locator(".claims a")
    seen = names.all_inner_texts()
    for _ in range(2):
        page.get_by_role("link", name="Older").click()
        seen += names.all_inner_texts()
    assert seen[:60] == [f"filler {number}" for number in reversed(range(60))], seen
    expect(page.get_by_role("link", name="Older")).to_have_count(0)

    page.get_by_role("link", name="Newest").click()
    page.get_by_label("Name or digest").fill("SUPPORT answers")
    page.get_by_role("button", name="Search").click()
    expect(names).to_have_count(2)
    page.get_by_label("Standing").select_option("PASS")
    page.get_by_label("Name or digest").press("Enter")
    expect(page.locator(".claims li")).to_contain_text(["PASS on 1198 of 1200 rows"])
    names.click()
    expect(page.get_by_role("heading", level=2)).to_have_text(QUESTIONS)
    expect(page.get_by_role("img", name="Chart of 4 attempts")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the receipt").click()
    assert download.value.suggested_filename.startswith("Support-answers-stay-correct-")
    download.value.save_as("downloaded.json")

    page.locator(".timeline").get_by_role("link").click()
    expect(page.locator(".notice")).to_contain_text("Superseded")
    page.get_by_role("link", name="Plimsoll registry").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Registered claims")


def assert_shown_as_text(name: str, text: str) -> None:
    assert not any(character in text for character in NEVER_SHOWN), name
    if "hostile" in name:
        # The list has only the start of a name.
        assert all(it in text for it in (SHOWN[:2] if "registry" in name else SHOWN)), (name, text)


def watch(page: Page, url: str) -> list[str]:
    """Opens a page, and gathers whatever it should not do."""
    faults: list[str] = []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.is_navigation_request() or faults.append(it.url))
    page.goto(url)
    return faults


def survey(browser: Browser, pages: str, folder: str) -> None:
    axe = Path(os.environ["AXE"]).read_text()
    pages = json.loads(pages)
    pairing = product if os.environ.get("PLIMSOLL_PAGES") == "full" else zip
    for size, scheme in pairing(SIZES, ["light", "dark"]):
        context = browser.new_context(viewport=SIZES[size], color_scheme=scheme)
        for name, url in pages.items():
            page, where = context.new_page(), f"{name}-{size}-{scheme}"
            faults = watch(page, url)
            page.screenshot(path=f"{folder}/{where}.png", full_page=True)
            assert not faults, (where, faults)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), where
            assert page.locator("script, img, iframe, [href^=javascript]").count() == 0, where
            # A chart's alternative is a sentence about its values, and not just a name.
            for chart in page.locator("figure svg").all():
                assert len(chart.get_attribute("aria-label").split()) > 12, where

            if "thousand" not in name:
                page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
            assert_shown_as_text(name, page.locator("body").inner_text())
            page.evaluate(axe)
            found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")
            broken = [(it["id"], it["nodes"][0]["html"]) for it in found["violations"]]
            assert not broken, (where, broken)
            assert {"color-contrast", "heading-order"} <= {it["id"] for it in found["passes"]}
            page.close()

    page = browser.new_page()
    page.goto(pages["report-seal-revised"])
    page.pdf(path=f"{folder}/report.pdf", format="A4")
    page.goto(pages["report-seal-thousand"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the receipt").click()
    download.value.save_as("saved-from-report.json")

    badges = [f"{url}/badge.svg" for name, url in pages.items() if name.startswith("seal-")]
    for url in badges:
        assert not watch(page, url)
        assert page.locator("parsererror, script").count() == 0, url
        assert_shown_as_text("badge", page.title())
    Path("badges.html").write_text("".join(f'<p><img src="{url}">' for url in badges))
    page.goto(Path("badges.html").resolve().as_uri())
    assert page.evaluate("[...document.images].every(it => it.naturalWidth > 100)")
    page.locator("body").screenshot(path=f"{folder}/badges.png")

    # With raw HTML let through, which no forge does.
    summaries = list(Path().glob("*.md"))
    assert summaries
    for file in summaries:
        unsafe = Options.CMARK_OPT_UNSAFE
        page.set_content(cmarkgfm.github_flavored_markdown_to_html(file.read_text(), unsafe))
        page.screenshot(path=f"{folder}/{file.name}.png", full_page=True)
        tags = page.evaluate("[...document.body.querySelectorAll('*')].map(it => it.tagName)")
        assert set(tags) <= MARKDOWN_TAGS and tags.count("H2") == 1, (file, tags)
        assert_shown_as_text(file.name, page.locator("body").inner_text())
        # Forges find mentions, references, emoji and formulas in all but code.
        page.evaluate("document.querySelectorAll('code').forEach(it => it.remove())")
        assert not set("@#$<[") & set(page.locator("body").inner_text()), file
        assert ":smile:" not in page.content(), file


with sync_playwright() as playwright:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
    {"journey": journey, "survey": survey}[sys.argv[1]](launched, *sys.argv[2:])
