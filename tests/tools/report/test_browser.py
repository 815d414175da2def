"""The page in headless Chromium."""

import re

import pytest

from resample_ir.tools.report import html_report
from tests.tools.report.browser import ask
from tests.tools.report.models import named, network, two_kernels

HOSTILE = (
    '"\'></title></svg></style></script><script>document.title="run"</script>'
    "<img src=x onerror=document.title=1><b id=injected>&amp;<!-- ]]> ${x} 图像"
)
FITS = """all(".box text").every((x) => x.getBBox().x + x.getBBox().width
    <= x.parentNode.querySelector("rect").getBBox().width)"""


def test_names_stay_text_even_without_the_policy(tmp_path):
    page = html_report(named(f"{HOSTILE}\0\u202e\ud800"), None)
    unguarded, count = re.subn(r"<meta http-equiv=[^>]*>", "", page)
    assert count == 1
    answer = ask(
        tmp_path,
        unguarded,
        f"""all("[data-origin]").forEach(click);
        return {{
          injected: all("img, #injected, [onerror]").length, scripts: all("script").length, fits: {FITS},
          names: texts("head title, h1, .card h3 .name, .chip span, td.prose, .box title"),
        }};""",
    )
    assert (answer["injected"], answer["scripts"], answer["fits"]) == (0, 1, True)
    assert len(answer["names"]) == 9
    assert all(rf"{HOSTILE}\x00\u202e\ud800" in name for name in answer["names"])


def test_a_click_finds_a_node_everywhere_and_a_switch_shows_code(tmp_path):
    answer = ask(
        tmp_path,
        html_report(two_kernels(), None),
        """const shown = () => all(".pane").filter((x) => x.offsetWidth).map((x) => x.id);
        const answer = { before: shown(), tops: all(".pane").slice(0, 4).map((x) => x.offsetTop) };
        answer.fills = all(".box.op rect").map((x) => view.getComputedStyle(x).fill);
        click(all(".box.op")[2]);
        answer.chosen = all(".chosen").map((x) => [x.closest("[id]").id, x.textContent.includes("squared")]);
        page.dispatchEvent(new view.KeyboardEvent("keydown", { key: "Escape" }));
        answer.left = all(".chosen").length;
        all("input[value=asm], input[value=import]").forEach((x) => x.click());
        answer.requests = view.performance.getEntriesByType("resource").length;
        return { ...answer, after: shown() };""",
    )
    assert answer["before"] == ["import", "simplify", "fuse", "tile"]
    assert len(set(answer["tops"])) == 1
    pooled, halved, squared = answer["fills"]
    assert pooled != halved == squared
    assert answer["chosen"] == [[place, True] for place in ("graph", "kernel-2", *answer["before"])]
    assert (answer["left"], answer["requests"]) == (0, 0)
    assert answer["after"] == ["simplify", "fuse", "tile", "asm"]


@pytest.mark.parametrize("dark", [False, True])
def test_text_has_contrast_in_both_themes(tmp_path, dark):
    answer = ask(
        tmp_path,
        html_report(two_kernels(), None),
        """const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
        const luminance = (selector, property) => {
          canvas.fillStyle = view.getComputedStyle(all(selector)[0])[property];
          canvas.fillRect(0, 0, 1, 1);
          const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((x) => (x / 255) ** 2.2);
          return 0.2126 * r + 0.7152 * g + 0.0722 * b;
        };
        const panel = luminance(".card", "backgroundColor"), box = luminance(".box.op rect", "fill");
        return { panel, pairs: [
          ...["h3", "dt", ".line .value", ".line .type", ".line .string"]
            .map((x) => [luminance(x, "color"), panel]),
          ...["title", "type", "number"].map((x) => [luminance(`.box.op .${x}`, "fill"), box]),
        ] };""",
        dark,
    )
    assert (answer["panel"] < 0.5) == dark
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in answer["pairs"]) >= 4.5  # WCAG's level AA


def test_a_thousand_nodes(tmp_path):
    page = html_report(network(200), None)
    assert len(page) < 4e6  # the weights are 29 MB
    answer = ask(
        tmp_path,
        page,
        f"""click(all(".box.op").at(-1));
        const inView = (x) => {{
          const [inner, outer] = [x.querySelector(".chosen"), x].map((y) => y.getBoundingClientRect());
          return outer.top <= inner.top && inner.top < outer.bottom;
        }};
        return {{
          boxes: all(".box").length, cards: all(".card[data-kernel]").length, fits: {FITS},
          revealed: all("#kernels, #import .text, #tile .text").map(inView),
          spills: page.documentElement.scrollWidth > view.innerWidth,
        }};""",
    )
    assert answer == {"boxes": 802, "cards": 400, "fits": True, "revealed": [True] * 3, "spills": False}
