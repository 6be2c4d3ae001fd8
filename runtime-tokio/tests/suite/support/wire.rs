//! One end of an HTTP/1.1 connection, with no library to smooth over what the gateway sends.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use super::PATIENCE;

pub(crate) struct Wire(BufReader<TcpStream>);

impl Wire {
    pub(crate) fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub(crate) fn send(&mut self, text: &str) {
        self.socket().write_all(text.as_bytes()).unwrap();
    }

    /// A message's head in lower case, or as much as came before the connection closed.
    pub(crate) fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && self.0.read_line(&mut head).is_ok_and(|read| read > 0)
        {
        }
        head.to_ascii_lowercase()
    }

    /// A whole message: its head and its body.
    pub(crate) fn message(&mut self) -> (String, String) {
        let head = self.head();
        let body = match head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
        {
            Some(length) => self.bytes(length.parse().unwrap()),
            None if head.contains("transfer-encoding: chunked") => self.rest(),
            None => String::new(),
        };
        (head, body)
    }

    /// Reads a chunked body until it holds `words`.
    pub(crate) fn until(&mut self, words: &str) -> String {
        let mut body = String::new();
        while !body.contains(words) {
            body += &self
                .chunk()
                .unwrap_or_else(|| panic!("the body ended without {words:?}: {body}"));
        }
        body
    }

    /// Reads a chunked body to its end.
    pub(crate) fn rest(&mut self) -> String {
        std::iter::from_fn(|| self.chunk()).collect()
    }

    /// Reads on, and panics unless the peer closes the connection. Gives the number of bytes read.
    pub(crate) fn expect_close(&mut self) -> u64 {
        match io::copy(&mut self.0, &mut io::sink()) {
            Ok(read) => read,
            Err(error) if error.kind() == ErrorKind::ConnectionReset => 0,
            Err(error) => panic!("the connection was not closed: {error}"),
        }
    }

    fn chunk(&mut self) -> Option<String> {
        let mut size = String::new();
        self.0.read_line(&mut size).unwrap();
        let chunk = self.bytes(usize::from_str_radix(size.trim(), 16).expect("a chunk's size"));
        assert_eq!(self.bytes(2), "\r\n");
        Some(chunk).filter(|chunk| !chunk.is_empty())
    }

    fn bytes(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }
}
