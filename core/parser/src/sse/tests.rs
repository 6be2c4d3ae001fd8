use super::*;

fn frames(body: &[u8], read: usize, limit: usize) -> Result<Vec<(EventField, String)>, TooLong> {
    let (mut decoder, mut frames) = (Decoder::new(limit), Vec::new());
    for mut chunk in body.chunks(read) {
        while let Some(frame) = decoder.next(&mut chunk)? {
            frames.push((frame.kind, String::from_utf8_lossy(frame.data).into_owned()));
        }
    }
    Ok(frames)
}

#[test]
fn framing_follows_the_standard_at_any_read_size() {
    use EventField::*;
    let cases: &[(&str, &[(EventField, &str)])] = &[
        ("data: a\n\ndata:b\n\n", &[(Message, "a"), (Message, "b")]),
        (
            "data: a\r\n\r\ndata: b\r\rdata: c\n\r\n",
            &[(Message, "a"), (Message, "b"), (Message, "c")],
        ),
        ("\u{feff}data:  a \n\n", &[(Message, " a ")]),
        ("data: a\n\n\u{feff}data: b\n\n", &[(Message, "a")]),
        ("data: a\ndata\ndata: b\n\n", &[(Message, "a\n\nb")]),
        (
            ": ping\n\nid: 1\nretry: 5\nother: x\ndata: a\u{2028}b\n\n",
            &[(Message, "a\u{2028}b")],
        ),
        (
            "event: error\ndata: a\n\ndata: b\nevent: ping\n\n",
            &[(Error, "a"), (Other, "b")],
        ),
        ("event: error\n\ndata: a\n\n", &[(Message, "a")]),
        ("data: a\n", &[]),
    ];
    for (body, expected) in cases {
        let expected: Vec<_> = expected
            .iter()
            .map(|&(kind, data)| (kind, data.to_owned()))
            .collect();
        for read in 1..=body.len() {
            assert_eq!(
                frames(body.as_bytes(), read, 100),
                Ok(expected.clone()),
                "{body:?} by {read}"
            );
        }
    }
}

#[test]
fn the_limit_holds_for_a_line_and_for_many_lines() {
    for read in [1, 5, 100] {
        assert_eq!(
            frames(b"data: 1234\n\n", read, 10).map(|frames| frames.len()),
            Ok(1)
        );
        assert_eq!(frames(b"data: 12345\n\n", read, 10), Err(TooLong));
        assert_eq!(frames(&b"data: 123\n".repeat(3), read, 10), Err(TooLong));
        assert_eq!(frames(&b"<p>text\n".repeat(2), read, 10), Err(TooLong));
    }
}

#[test]
fn the_end_gives_an_unfinished_frame_and_unframed_text() {
    let mut decoder = Decoder::new(100);
    assert_eq!(decoder.next(&mut &b"{\"error\":\n 1}"[..]), Ok(None));
    assert_eq!(decoder.finish(), None);
    assert_eq!(decoder.unframed(), b"{\"error\":\n 1}");

    let mut decoder = Decoder::new(100);
    assert_eq!(decoder.next(&mut &b"data: [DONE]"[..]), Ok(None));
    assert_eq!(
        decoder.finish().map(|frame| frame.data),
        Some(&b"[DONE]"[..])
    );
}
