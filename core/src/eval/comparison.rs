//! Compares two ways task by task, and says whether the difference is more than chance.

use serde::Serialize;

use super::way::Contender;

/// The highest accepted probability of calling a chance difference real.
const SIGNIFICANCE: f64 = 0.05;

/// Counts of the tasks that both ways have run, and that only one of them did cleanly.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Comparison {
    pub(super) won: u32,
    pub(super) lost: u32,
}

impl Comparison {
    pub(super) fn of(contender: &Contender, baseline: &Contender) -> Self {
        let mut comparison = Self { won: 0, lost: 0 };
        for pair in contender.scores.iter().zip(&baseline.scores) {
            if let (Some(own), Some(other)) = pair {
                comparison.won += u32::from(own.clean && !other.clean);
                comparison.lost += u32::from(other.clean && !own.clean);
            }
        }
        comparison
    }

    pub(super) fn reversed(self) -> Self {
        Self {
            won: self.lost,
            lost: self.won,
        }
    }

    /// A one-sided sign test. The best of several `candidates` has had that many chances to be
    /// lucky, so its probability is multiplied by their number (the Bonferroni correction).
    pub(super) fn is_clear_win(self, candidates: usize) -> bool {
        self.probability_by_chance() * candidates as f64 <= SIGNIFICANCE
    }

    /// The probability that a fair coin, tossed for each task that differs, loses no more often.
    fn probability_by_chance(self) -> f64 {
        let tosses = self.won + self.lost;
        let mut term = 0.5_f64.powf(tosses.into());
        let mut sum = term;
        for losses in 1..=self.lost {
            term *= f64::from(tosses - losses + 1) / f64::from(losses);
            sum += term;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_win_is_clear_only_when_chance_would_seldom_give_it() {
        // 12 or more heads in 15 tosses: (1 + 15 + 105 + 455) / 32768.
        let probability = Comparison { won: 12, lost: 3 }.probability_by_chance();
        assert!((probability - 576.0 / 32768.0).abs() < 1e-12);
        let table = [
            (0, 0, 1, false),
            (4, 0, 1, false),
            (5, 0, 1, true),
            (6, 1, 1, false),
            (7, 1, 1, true),
            (0, 9, 1, false),
            (6, 0, 5, false),
            (7, 0, 5, true),
        ];
        for (won, lost, candidates, expected) in table {
            let comparison = Comparison { won, lost };
            assert_eq!(
                comparison.is_clear_win(candidates),
                expected,
                "{comparison:?}"
            );
        }
    }
}
