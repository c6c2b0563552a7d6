from delegatebench.progress import advance, announce


def test_a_name_reaches_any_log_as_plain_text(caplog):
    caplog.set_level("INFO")
    announce("Checking a\x1b[2J\udce9%s")
    advance("Reading b\n", 1, 2)
    assert caplog.messages == ["Checking a\\x1b[2J\\udce9%s", "Reading b\\n: 1 of 2"]
