//! Keeps the newest images of a history, for a server that takes only so many in one request.

use toolgate_parser::hints;

use crate::conversation::{ContentBlock, MediaKind, Message};

/// The images in `blocks`, with those of the results among them.
pub(crate) fn count_images(blocks: &[ContentBlock]) -> usize {
    let count = |block: &ContentBlock| match block {
        ContentBlock::Media(media) => usize::from(media.kind == MediaKind::Image),
        ContentBlock::Result(result) => count_images(&result.content.blocks),
        _ => 0,
    };
    blocks.iter().map(count).sum()
}

/// Puts a note in place of each image but the last `room`.
pub(super) fn keep_newest(messages: &mut [Message], mut room: usize) {
    for message in messages.iter_mut().rev() {
        keep_last(&mut message.content.blocks, &mut room);
    }
}

fn keep_last(blocks: &mut [ContentBlock], room: &mut usize) {
    for block in blocks.iter_mut().rev() {
        match block {
            ContentBlock::Result(result) => keep_last(&mut result.content.blocks, room),
            ContentBlock::Media(media) if media.kind == MediaKind::Image => {
                match room.checked_sub(1) {
                    Some(left) => *room = left,
                    None => *block = ContentBlock::note(hints::IMAGE_LEFT_OUT),
                }
            }
            _ => {}
        }
    }
}
