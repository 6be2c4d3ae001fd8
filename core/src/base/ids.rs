//! Generates ids from the host's random seed.

use sha2::{Digest, Sha256};

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CHARS_PER_DRAW: usize = 10;

/// Mints ids that are unique across turns and processes. They are not secrets.
#[derive(Clone, Debug)]
pub(crate) struct Ids {
    state: u64,
}

impl Ids {
    pub(crate) fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// One step of SplitMix64. It also serves as the seed of another `Ids`.
    pub(crate) fn draw(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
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
