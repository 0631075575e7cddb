import re

from milterd.admin import pages

MARKUP = "<script>alert('$x^$')</script>"


def test_text_stays_text_wherever_it_goes():
    figure = pages.new_figure()
    figure.subplots().set_title(MARKUP)
    parts = [pages.heading(MARKUP), pages.paragraph(MARKUP), pages.table([MARKUP], [[MARKUP]]), MARKUP]
    html = pages.page(MARKUP, *parts, pages.plot(figure, MARKUP))
    assert "<script" not in html
    assert html.count("&lt;script&gt;") >= 8


def test_a_page_with_a_plot_refers_to_nothing_outside():
    figure = pages.new_figure()
    figure.subplots().plot([1, 2], [3, 4])
    html = pages.page("Title", pages.plot(figure, "Caption"))
    references = re.findall(r'(?:href|src)="([^"]*)"', html)
    assert references
    assert all(reference.startswith("#") for reference in references)
