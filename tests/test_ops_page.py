from tests.ops_page import PAGE, page


def test_the_page_of_supported_ops_is_current():
    assert PAGE.read_text() == page(), "run python -m tests.ops_page"
