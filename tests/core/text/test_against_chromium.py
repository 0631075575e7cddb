from collections import Counter

from tests.core.text.random_pages import compared
from tests.servers.process import require_program


def test_the_body_holds_only_what_chromium_shows_and_nothing_that_it_shows_is_dropped():
    require_program("chromium", "apt-get install chromium")
    words = [*compared(range(200))]
    assert [word for word in words if word[2:] in ((True, "dropped"), (False, "body"))] == []
    counts = Counter(word[2:] for word in words)
    assert counts[True, "body"] > 5 * counts[True, "doubtful"]
    assert counts[False, "dropped"] > 200
