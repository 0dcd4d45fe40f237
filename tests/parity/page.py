"""Uses the built-in page in headless Chromium, and checks what it shows."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from client import HOST, serve
from playwright.sync_api import Page, expect, sync_playwright

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
TASKS = DATA / "tasks"
CASES = json.loads((TASKS / "cases.json").read_text(encoding="utf-8"))
OTHER_MODELS = [
    *(DATA / "answers" / "models" / name for name in ("reader", "inference", "encoder", "splade")),
    DATA / "towers" / "models" / "siglip",
    DATA / "regions" / "models",
    *(DATA / "rows" / "models" / name for name in ("column_transformer", "regressor")),
]
KEY = "secret"
MARKUP_NAME = "<img src=x onerror=alert(1)> it's"

DROP_FILE = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped"));
    const event = new DragEvent("drop", {dataTransfer, bubbles: true});
    document.getElementById("drop").dispatchEvent(event);
}"""

# The colour of the canvas at fractions of its width and height.
CANVAS_COLOUR = """([x, y]) => {
    const canvas = document.querySelector("canvas");
    const pixel = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1);
    return [...pixel.data.slice(0, 3)];
}"""


def recorded(path: str) -> Any:
    return next(case for case in CASES if case["path"] == path)


def button_of(page: Page, name: str) -> Any:
    return page.locator("nav button").filter(has=page.get_by_text(name, exact=True))


def run_text(page: Page, name: str, text: str, **fields: str) -> Any:
    """Return the request that the page sent, and the reply."""
    button_of(page, name).click()
    for field, value in (fields | {"text": text}).items():
        page.locator(f"#{field}").fill(value)
    with page.expect_response(lambda response: "/v2/" not in response.url) as awaited:
        page.get_by_role("button", name="Run").click()
    assert awaited.value.ok, awaited.value.text()
    return awaited.value.request, awaited.value.json()


def send_again(page: Page, url: str, picture: Path) -> Any:
    """Chromium does not keep the reply to an upload."""
    headers = {"Authorization": f"Bearer {KEY}"}
    return page.request.post(url, data=picture.read_bytes(), headers=headers).json()


def run_image(page: Page, name: str, picture: Path) -> Any:
    button_of(page, name).click()
    with page.expect_response(lambda response: "/predictions/" in response.url) as awaited:
        page.locator("#file").set_input_files(picture)
    return send_again(page, awaited.value.url, picture)


def expect_scores(page: Page, scores: list[tuple[str, float]]) -> None:
    expect(page.locator(".score")).to_have_text([f"{name}{score:.3f}" for name, score in scores])
    for row, (_, score) in zip(page.locator(".score").all(), scores, strict=True):
        bar, track = (row.locator(part).bounding_box()["width"] for part in (".bar", ".track"))
        assert abs(bar / track - max(score, 0)) < 0.01


def check_key(page: Page) -> None:
    for key, message in (("wrong", "This server needs a key."), (KEY, "That key is wrong.")):
        expect(page.get_by_role("status")).to_have_text(message)
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Use").click()
    expect(page.get_by_role("status")).to_contain_text("models ready")


def check_labels_and_names_stay_text(page: Page) -> None:
    case = recorded("/predictions/moods")
    assert "<b>bold</b>" in case["reply"]
    run_text(page, MARKUP_NAME, case["text"])
    expect_scores(page, list(case["reply"].items()))
    expect(page.locator("h2")).to_have_text(MARKUP_NAME)
    expect(page.locator("b, nav img, h2 img")).to_have_count(0)
    expect(page.locator("#tensors tr").last).to_have_text("outputlogitsFP32[-1, 7]")
    expect(button_of(page, MARKUP_NAME)).to_contain_text("ms · 1 served")


def check_copied_commands(page: Page) -> None:
    for name in (MARKUP_NAME, "embedder", "ranker", "reader"):
        button_of(page, name).click()
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        command = page.evaluate("navigator.clipboard.readText()")
        assert KEY not in command
        environment = {**os.environ, "KEY": KEY}
        command += " --fail --silent --noproxy '*'"
        subprocess.run(command, shell=True, env=environment, check=True, capture_output=True)


def check_other_text_models(page: Page) -> None:
    case = recorded("/predictions/tagger")
    run_text(page, "tagger", case["text"])
    expect_scores(page, [(f"{x['entity_group']}: {x['word']}", x["score"]) for x in case["reply"]])

    case = recorded("/rerank")
    texts = case["json"]["texts"]
    run_text(page, "ranker", "\n".join(texts), query=case["json"]["query"])
    expect_scores(page, [(texts[rank["index"]], rank["score"]) for rank in case["reply"]])
    expect(page.locator("#result")).to_contain_text("Only 16 tokens were read.")

    case = recorded("/predictions/embedder")
    run_text(page, "embedder", case["text"])
    expect(page.locator(".vector")).to_contain_text(f"[{case['reply'][0]:.4f}, ")


def check_rows(page: Page) -> None:
    button_of(page, "regressor").click()
    expect(page.locator("#text")).to_have_value("age,bmi,bp,s5\n")
    _, reply = run_text(page, "regressor", '{"age": 50, "bmi": 26, "bp": 90, "s5": 4}')
    expect(page.locator(".vector")).to_have_text(f"output (1): [{reply['output'][0]:.4f}]")

    table = (DATA / "rows" / "customers.csv").read_text(encoding="utf-8")
    _, reply = run_text(page, "column_transformer", table)
    expect_scores(page, [pair for scores in reply for pair in scores.items()])
    expect(page.locator("#result")).to_contain_text("Row 5 of 5")
    button_of(page, "moods").click()
    expect(page.locator("#text")).to_have_value("")


def check_images(page: Page) -> None:
    picture = TASKS / "picture.png"
    button_of(page, "birds").click()
    page.locator("#file").set_input_files(picture)
    expect_scores(page, list(recorded("/predictions/birds")["reply"].items()))
    expect(page.locator("#preview")).to_be_visible()

    button_of(page, "shapes").click()
    page.evaluate(DROP_FILE, list(picture.read_bytes()))
    expect_scores(page, list(recorded("/predictions/shapes")["reply"].items()))
    page.evaluate(DROP_FILE, list(b"GIF89a and so on, and so on"))
    expect(page.locator("#result .error")).to_contain_text("GIF")


def check_text_tasks(page: Page) -> None:
    texts = ["the film", "I loved it", "slow"]
    _, cosines = run_text(page, "embedder", "\n".join(texts), query="I loved it")
    assert abs(cosines[1] - 1) < 1e-5
    expect_scores(page, sorted(zip(texts, cosines, strict=True), key=lambda pair: -pair[1]))

    request, reply = run_text(page, "moods", "I loved it", pair="slow")
    assert request.post_data_json == {"text": "I loved it", "text_pair": "slow"}
    expect_scores(page, list(reply.items()))

    _, reply = run_text(page, "inference", "I loved it", labels="slow, the film & it")
    assert sorted(reply["labels"]) == ["slow", "the film & it"]
    expect_scores(page, list(zip(reply["labels"], reply["scores"], strict=True)))

    request, reply = run_text(page, "reader", "I loved the film", query="it")
    assert request.post_data_json == {"question": "it", "context": "I loved the film"}
    expect_scores(page, [(reply["answer"], reply["score"])])

    _, reply = run_text(page, "splade", "I loved it")
    expect(page.locator("#result")).to_contain_text(f"{len(reply)} numbers are not zero.")
    run_text(page, "encoder", "it")
    expect(page.locator(".vector").first).to_contain_text("last_hidden_state (3×")


def check_two_towers(page: Page) -> None:
    _, vector = run_text(page, "siglip", "A photo of a cat.")
    expect(page.locator(".vector")).to_contain_text(f"[{vector[0]:.4f}, ")
    vector = run_image(page, "siglip", TASKS / "picture.png")
    expect(page.locator(".vector")).to_contain_text(f"[{vector[0]:.4f}, ")
    with page.expect_response(lambda response: "candidate_labels" in response.url) as awaited:
        page.get_by_label("Candidate labels").fill("cat, dog")
        page.keyboard.press("Enter")
    ranks = send_again(page, awaited.value.url, TASKS / "picture.png")
    assert len(ranks) == 2
    expect_scores(page, [(item["label"], item["score"]) for item in ranks])


def swatch_colours(page: Page) -> list[list[int]]:
    styles = page.locator(".swatch").evaluate_all("all => all.map(x => x.style.background)")
    return [[int(level) for level in re.findall(r"\d+", style)] for style in styles]


def check_boxes_and_masks(page: Page) -> None:
    picture = DATA / "images" / "files" / "turned.png"
    height, width = 20, 37
    objects = run_image(page, "detector", picture)
    expect_scores(page, [(item["label"], item["score"]) for item in objects])
    box = objects[-1]["box"]  # which is drawn over the others
    place = [box["xmin"] / width, (box["ymin"] + 1) / height]
    assert page.evaluate(CANVAS_COLOUR, place) == swatch_colours(page)[-1]

    run_image(page, "segmenter", picture)
    cases = json.loads((DATA / "regions" / "cases.json").read_text(encoding="utf-8"))
    segments = next(case["reply"] for case in cases if case["path"] == "/predictions/segmenter")
    expect(page.locator(".score")).to_have_text([segment["label"] for segment in segments])
    expect(page.locator("b")).to_have_count(0)
    # The picture and a mask's colour each give half of a pixel.
    for segment, colour in zip(segments, swatch_colours(page), strict=True):
        for y, row in enumerate(segment["mask"]):
            if (x := row.find("#")) >= 0:
                drawn = page.evaluate(CANVAS_COLOUR, [(x + 0.5) / width, (y + 0.5) / height])
                assert all(-8 < a - b / 2 < 136 for a, b in zip(drawn, colour, strict=True))


def check_page(page: Page, program: Path) -> None:
    faults: list[str] = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: faults.append(line.text))
    with tempfile.TemporaryDirectory() as folder:
        keys, marked = Path(folder, "keys"), Path(folder, MARKUP_NAME)
        keys.write_text(KEY)
        shutil.copytree(TASKS / "models" / "moods", marked)
        paths = map(str, (TASKS / "models", marked, *OTHER_MODELS))
        with serve(program, f"--api-keys-file={keys}", *paths) as server:
            page.goto(f"http://{HOST}:{server.port}/")
            check_key(page)
            check_labels_and_names_stay_text(page)
            check_copied_commands(page)
            check_other_text_models(page)
            check_images(page)
            check_text_tasks(page)
            check_rows(page)
            check_two_towers(page)
            check_boxes_and_masks(page)
            # Chromium logs refusals, and this check's own reads of the canvas.
            assert all(re.search("status of 4|getImageData", fault) for fault in faults), faults
    expect(page.get_by_role("status")).to_contain_text("Cannot read the models")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --page", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        parser.error("Chromium must be on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        check_page(page, arguments.program)
    print("The page passed every check.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
