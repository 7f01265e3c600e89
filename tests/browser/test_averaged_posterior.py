import json

from playwright.sync_api import expect

OVERFLOW_SCRIPT = """['stMain', 'stSidebarContent'].map(
    id => (node => node.scrollHeight - node.clientHeight)(document.querySelector(`[data-testid=${id}]`)))"""


def get_traces(tab, cell):
    return {trace["name"]: trace for trace in json.loads(tab.get_charts()[cell])}


def click_tallest_bar(tab):
    boxes = filter(None, (bar.bounding_box() for bar in tab.get_cell("weights").locator(".bars .point path").all()))
    box = max(boxes, key=lambda box: box["height"])
    with tab.expect_update() as page:
        page.mouse.move(0, 0)
        page.wait_for_timeout(400)  # Plotly takes two quick clicks for a double click
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def show_distributions(tab, choice):
    with tab.expect_update() as page:
        page.get_by_text(choice, exact=True).click()


def test_average_is_stacked_by_states_and_click_highlights_bar(open_dashboard):
    tab = open_dashboard()
    fit_text, contours = tab.get_text("fit"), tab.get_charts()["contours"]
    assert "Quote this" in tab.get_text("average")
    assert "The data resolve E0 and E1" in tab.get_text("average")
    assert max(tab.page.evaluate(OVERFLOW_SCRIPT)) <= 0

    show_distributions(tab, "The average")
    assert "on the average converged" in tab.get_text("engines")
    assert tab.get_charts()["contours"] != contours
    assert max(tab.page.evaluate(OVERFLOW_SCRIPT)) <= 0
    layers, bars = get_traces(tab, "histograms"), get_traces(tab, "weights")
    for name in ("3 states", "4 states"):
        red, green, blue = bytes.fromhex(bars[name]["marker"]["color"][1:])
        assert layers[name]["fillcolor"].startswith(f"rgba({red},{green},{blue},")

    click_tallest_bar(tab)
    (highlight,) = get_traces(tab, "histograms").keys() - layers.keys()
    assert highlight.startswith("3 states, <i>t</i><sub>min</sub> = ")
    assert tab.get_text("fit") == fit_text
    click_tallest_bar(tab)
    assert get_traces(tab, "histograms").keys() == layers.keys()

    show_distributions(tab, "This fit")
    click_tallest_bar(tab)
    assert "3 states" in tab.get_text("fit")


def test_sidebar_hides_higher_priors(open_dashboard):
    tab = open_dashboard()
    expect(tab.get_input("dE2")).to_be_visible()
    expect(tab.get_input("dE3")).to_be_hidden()
    tab.page.get_by_text("Priors of higher states").click()
    tab.set_input("dE3", "0.6(2)")
    expect(tab.get_input("dE3")).to_be_visible()
