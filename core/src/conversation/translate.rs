//! Takes out what only the client's own protocol can say, and leaves words where something is lost.

use super::{
    ContentBlock, Conversation, EscapedText, HistoryRepair, Media, MediaKind, MessageContent,
    Opaque, Pairing, Reference, Repairs, Source, names, seal,
};

use crate::upstreams::{Quirk, ToolScope};

/// It differs between conversations, so it would keep them from sharing a cached prefix.
const BILLING_LINE: &str = "x-anthropic-billing-header:";

pub(super) fn translate(conversation: &mut Conversation, pairing: Pairing) {
    let Conversation {
        system,
        messages,
        options,
        toolbox,
        repairs,
        ..
    } = conversation;
    if !pairing.profile.reads_billing_line {
        strip_billing_line(system);
    }
    let mut translator = Translator { pairing, repairs };
    translator.content(system, pairing.same_protocol());
    for message in messages.iter_mut() {
        translator.content(&mut message.content, pairing.same_protocol());
    }
    if !pairing.same_protocol() {
        messages
            .iter_mut()
            .for_each(|message| message.extra.clear());
        options.extra.clear();
        toolbox.choice_extra.clear();
        (options.version, options.betas, options.budget) = (None, None, None);
    } else if pairing.profile.runs_tools
        && (pairing.scope == ToolScope::Direct || pairing.by_prompt)
    {
        options
            .extra
            .retain(|key| !matches!(key, "container" | "mcp_servers"));
    }
    seal::unseal(messages, pairing.profile.reads_seals);
}

fn strip_billing_line(system: &mut MessageContent) {
    system.blocks.retain_mut(|block| match block {
        ContentBlock::Text(text, _) if text.escaped().starts_with(BILLING_LINE) => {
            *text = EscapedText::new(
                text.decode()
                    .split_once('\n')
                    .map_or("", |(_, rest)| rest.trim_start()),
            );
            !text.is_blank()
        }
        _ => true,
    });
}

/// Whatever a tool returned is for the model to read, so a block with no text stands in for itself.
fn show_unknown_blocks(output: &mut MessageContent) {
    for block in &mut output.blocks {
        if let ContentBlock::Opaque(Opaque {
            json,
            stand_in: stand_in @ None,
            link: Reference::None,
        }) = block
        {
            *stand_in = Some(EscapedText::new(json.as_str()));
        }
    }
}

struct Translator<'a> {
    pairing: Pairing,
    repairs: &'a mut Repairs,
}

impl Translator<'_> {
    /// `as_written` says whether the upstream can read this content in the client's own terms.
    fn content(&mut self, content: &mut MessageContent, as_written: bool) {
        content.listed &= as_written;
        content
            .blocks
            .retain_mut(|block| self.block(block, as_written));
    }

    /// False when nothing of the block is left.
    fn block(&mut self, block: &mut ContentBlock, as_written: bool) -> bool {
        match block {
            ContentBlock::Result(result) => {
                show_unknown_blocks(&mut result.content);
                self.content(&mut result.content, as_written && !self.pairing.by_prompt);
                result.extra.retain(|_| as_written);
            }
            ContentBlock::Call(call) => {
                let direct = self.pairing.scope == ToolScope::Direct;
                call.extra
                    .retain(|key| as_written && !(direct && key == "caller"));
            }
            ContentBlock::Media(Media {
                kind: MediaKind::Image,
                ..
            }) if self.pairing.has(Quirk::NoImages) => *block = self.left_out(MediaKind::Image),
            // History repair drops what is unsigned.
            ContentBlock::Thinking(thinking)
                if self.pairing.has(Quirk::NoSignatures) && self.pairing.profile.signs_thinking =>
            {
                thinking.signed = None
            }
            _ if as_written => {}
            ContentBlock::Text(_, extra) => extra.clear(),
            ContentBlock::Thinking(_) => {}
            ContentBlock::Media(media) if self.can_carry(media) => media.original = None,
            ContentBlock::Media(media) => *block = self.left_out(media.kind),
            ContentBlock::Opaque(opaque) => match self.stand_in(opaque) {
                Some(text) => *block = ContentBlock::text(text),
                None => {
                    self.repairs.insert(HistoryRepair::BlockLeftOut);
                    return false;
                }
            },
        }
        true
    }

    fn left_out(&mut self, kind: MediaKind) -> ContentBlock {
        self.repairs.insert(HistoryRepair::AttachmentLeftOut);
        ContentBlock::note(match kind {
            MediaKind::Image => "[An image was attached here, but it cannot be shown to you.]",
            MediaKind::Document => "[A file was attached here, but it cannot be shown to you.]",
            MediaKind::Audio => "[A recording was attached here, but it cannot be played to you.]",
        })
    }

    fn can_carry(&self, media: &Media) -> bool {
        let profile = &self.pairing.profile;
        match (media.kind, &media.source) {
            (MediaKind::Audio, _) | (_, Source::Private) => false,
            (MediaKind::Image, _) => true,
            (_, Source::Base64 { media_type, .. }) if media_type.decode() != "application/pdf" => {
                false
            }
            (MediaKind::Document, _) => profile.takes_documents,
        }
    }

    fn stand_in(&self, opaque: &Opaque) -> Option<EscapedText> {
        let Reference::Tool(name) = &opaque.link else {
            return opaque.stand_in.clone();
        };
        let alias = names::alias(name).filter(|_| !self.pairing.by_prompt);
        Some(EscapedText::new(&format!(
            "The tool {} is loaded and can be called.",
            alias.as_ref().unwrap_or(name)
        )))
    }
}
