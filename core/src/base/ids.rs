//! Generates ids from the host's random seed.

use sha2::{Digest, Sha256};

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CHARS_PER_DRAW: usize = 10;

/// Mints ids that are unique across turns and processes. An id reveals neither the seed nor any other
/// id. That matters on a gateway with no keys, where a response's id is all that it takes to read it.
#[derive(Clone, Debug)]
pub(crate) struct Ids {
    seed: u64,
    draws: u64,
}

impl Ids {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, draws: 0 }
    }

    /// The next number. It also serves as the seed of another `Ids`.
    pub(crate) fn draw(&mut self) -> u64 {
        self.draws += 1;
        let digest = Sha256::new_with_prefix(self.seed.to_le_bytes())
            .chain_update(self.draws.to_le_bytes())
            .finalize();
        u64::from_le_bytes(digest.first_chunk().copied().unwrap_or_default())
    }

    /// `prefix` and 20 letters and digits.
    pub(crate) fn mint(&mut self, prefix: &str) -> String {
        let mut id = String::from(prefix);
        for mut bits in [self.draw(), self.draw()] {
            for _ in 0..CHARS_PER_DRAW {
                id.push(char::from(ALPHABET[(bits % 62) as usize]));
                bits /= 62;
            }
        }
        id
    }
}

/// A short digest of `text`. It is the same in every process, and `text` cannot be recovered from it.
pub(crate) fn fingerprint(text: &str) -> String {
    let digest = Sha256::new_with_prefix("toolgate ")
        .chain_update(text)
        .finalize();
    digest
        .iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
