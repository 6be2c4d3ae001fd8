//! Which of a round's calls go out.

mod cuts;
mod doubt;
mod native;
mod repeats;
mod snapshots;
