//! Replaces the content that an upstream cannot read: blocks that only the client's protocol has, and attachments that
//! the server does not take. Where something is lost, a note tells the model that it was there.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::{
    Changes, ContentBlock, Conversation, EscapedText, HistoryRepair, Media, MediaKind,
    MessageContent, Object, Opaque, Pairing, Reference, Repairs, Source, names, seal,
};
use crate::upstreams::Quirk;
use toolgate_parser::hints;

/// It differs between conversations, so it would keep them from sharing a cached prefix.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
const PDF: &str = "application/pdf";
/// `%PDF` in base64, which shows a PDF whatever type it was given.
const PDF_START: &str = "JVBER";

pub(super) fn translate(conversation: &mut Conversation, pairing: Pairing) {
    let same_protocol = pairing.same_protocol();
    if !pairing.forwards_messages() {
        conversation.forget_originals();
    }
    let Conversation {
        system,
        messages,
        options,
        toolbox,
        repairs,
        changes,
        ..
    } = conversation;
    if same_protocol && pairing.has(Quirk::PlainMessages) {
        changes.quirk(Quirk::PlainMessages);
    }
    if !pairing.profile.reads_billing_line {
        strip_billing_line(system);
    }
    let mut translator = Translator {
        pairing,
        repairs,
        changes,
    };
    translator.content(system, same_protocol);
    for message in messages.iter_mut() {
        translator.content(&mut message.content, same_protocol);
        // The reasoning under this name has been read, and goes up as a block.
        if !same_protocol {
            message.extra.remove("reasoning");
        }
        translator.members(&mut message.extra, same_protocol);
    }
    translator.members(&mut toolbox.choice_extra, same_protocol);
    if !same_protocol {
        options.version = None;
        options.betas = None;
        options.budget = None;
    } else if pairing.limits_scope() || pairing.profile.runs_tools && pairing.by_prompt {
        changes.retain(&mut options.members, |key| {
            !matches!(key, "container" | "mcp_servers")
        });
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

/// Whatever a tool returned is for the model to read, so a block with no text is shown as its JSON.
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
    changes: &'a mut Changes,
}

impl Translator<'_> {
    /// `as_written` says whether the upstream can read this content in the client's own terms.
    fn content(&mut self, content: &mut MessageContent, as_written: bool) {
        let count_media = |content: &MessageContent| {
            content
                .blocks
                .iter()
                .filter(|it| matches!(it, ContentBlock::Media(_)))
                .count()
        };
        let attachments = count_media(content);
        content
            .blocks
            .retain_mut(|block| self.block(block, as_written));
        // A server that takes no attachments often takes no list either.
        content.listed &= self.pairing.forwards_messages() && count_media(content) == attachments;
    }

    /// The unread members of a message or a block mean nothing in another protocol.
    fn members(&mut self, extra: &mut Object, as_written: bool) {
        if !as_written {
            self.changes.retain(extra, |_| false);
        }
    }

    /// False when nothing of the block is left.
    fn block(&mut self, block: &mut ContentBlock, as_written: bool) -> bool {
        let pairing = self.pairing;
        match block {
            ContentBlock::Result(result) => {
                let content_as_written = as_written && !pairing.calls_as_text;
                if !content_as_written {
                    show_unknown_blocks(&mut result.content);
                }
                self.content(&mut result.content, content_as_written);
                self.members(&mut result.extra, as_written);
            }
            ContentBlock::Call(call) => {
                self.members(&mut call.extra, as_written);
                if pairing.limits_scope() {
                    call.extra.remove("caller");
                }
            }
            ContentBlock::Text(_, extra) => self.members(extra, as_written),
            ContentBlock::Thinking(thinking) => {
                // History repair then drops it, as it does all unsigned thinking.
                if pairing.has(Quirk::NoSignatures) && pairing.profile.signs_thinking {
                    thinking.signed = None;
                }
            }
            ContentBlock::Media(media) => {
                if let Some(replacement) = self.media(media, as_written) {
                    *block = replacement;
                }
            }
            ContentBlock::Opaque(_) if as_written => {}
            ContentBlock::Opaque(opaque) => {
                let Some(text) = self.stand_in(opaque) else {
                    self.repairs.insert(HistoryRepair::BlockLeftOut);
                    return false;
                };
                *block = ContentBlock::text(text);
            }
        }
        true
    }

    /// The text that replaces an attachment, or `None` if the upstream gets the attachment itself.
    fn media(&mut self, media: &mut Media, as_written: bool) -> Option<ContentBlock> {
        let quirk = if media.kind != MediaKind::Image {
            Quirk::NoFiles
        } else if !self.pairing.has(Quirk::NoImages) && has_rare_image_type(media) {
            Quirk::CommonImages
        } else {
            Quirk::NoImages
        };
        let is_refused = media.kind != MediaKind::Audio && self.pairing.has(quirk);
        if as_written && !is_refused {
            return None;
        }
        media.original = None;
        if is_refused {
            self.changes.quirk(quirk);
        }
        if let Some(text) = file_text(media) {
            self.changes.rewrite("file_as_text");
            let name = media
                .name
                .as_ref()
                .map(EscapedText::decode)
                .unwrap_or_default();
            return Some(ContentBlock::note(&hints::attached_file(&name, &text)));
        }
        if !is_refused && self.carry(media) {
            return None;
        }
        self.repairs.insert(HistoryRepair::AttachmentLeftOut);
        Some(ContentBlock::note(match media.kind {
            MediaKind::Image => hints::IMAGE_LEFT_OUT,
            MediaKind::Document => hints::FILE_LEFT_OUT,
            MediaKind::Audio => hints::AUDIO_LEFT_OUT,
        }))
    }

    /// Readies an attachment for another protocol, and says whether that has a form for it.
    fn carry(&self, media: &mut Media) -> bool {
        match (media.kind, &mut media.source) {
            (_, Source::Private) | (MediaKind::Audio, Source::Url(_)) => false,
            (MediaKind::Audio, _) => self.pairing.profile.embeds_media,
            (MediaKind::Image, Source::Url(_)) => !self.pairing.profile.embeds_media,
            (MediaKind::Image, _) => true,
            (MediaKind::Document, Source::Url(_)) => self.pairing.profile.fetches_files,
            (MediaKind::Document, Source::Base64 { media_type, data }) => {
                let is_pdf = is_pdf(media_type, data);
                if is_pdf {
                    *media_type = EscapedText::new(PDF);
                }
                is_pdf
            }
        }
    }

    fn stand_in(&self, opaque: &Opaque) -> Option<EscapedText> {
        let Reference::Tool(name) = &opaque.link else {
            return opaque.stand_in.clone();
        };
        let alias = if self.pairing.aliases_names() {
            names::alias(name)
        } else {
            None
        };
        Some(EscapedText::new(&hints::tool_loaded(
            alias.as_ref().unwrap_or(name),
        )))
    }
}

/// Whether the image is declared as another type than JPEG, PNG or WebP.
fn has_rare_image_type(media: &Media) -> bool {
    let Source::Base64 { media_type, .. } = &media.source else {
        return false;
    };
    let media_type = media_type.decode().to_ascii_lowercase();
    let subtype = media_type.strip_prefix("image/");
    subtype.is_some_and(|it| !matches!(it, "jpeg" | "jpg" | "png" | "webp"))
}

fn is_pdf(media_type: &EscapedText, data: &EscapedText) -> bool {
    media_type.decode().eq_ignore_ascii_case(PDF) || data.escaped().starts_with(PDF_START)
}

/// The content of a text file. Clients give source files all kinds of media types, so the bytes decide.
fn file_text(media: &Media) -> Option<String> {
    if media.kind != MediaKind::Document {
        return None;
    }
    let (bytes, is_declared_text) = match &media.source {
        Source::Base64 { media_type, data } if !is_pdf(media_type, data) => {
            let mut digits = data.decode().into_owned();
            digits.retain(|c| !c.is_ascii_whitespace() && c != '=');
            (
                STANDARD_NO_PAD.decode(digits).ok()?,
                media_type.decode().starts_with("text/"),
            )
        }
        Source::Url(url) => {
            let url = url.decode();
            let (_, data) = url.strip_prefix("data:")?.split_once(',')?;
            (percent_encoding::percent_decode_str(data).collect(), false)
        }
        Source::Base64 { .. } | Source::Private => return None,
    };
    if bytes.contains(&0) {
        return None;
    }
    match String::from_utf8(bytes) {
        Ok(text) => Some(text),
        Err(error) if is_declared_text => {
            Some(String::from_utf8_lossy(error.as_bytes()).into_owned())
        }
        Err(_) => None,
    }
}
