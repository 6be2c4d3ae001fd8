//! Tells an answer that announces the model's next step from one that waits for the user.
//!
//! Both may end in a colon. The retry's note lets a waiting model decline, but a small model often
//! takes any message for a yes. So an answer that plainly addresses the user is not retried at all.

const MAX_LINE_CHARS: usize = 240;
/// Latin, full-width, small, vertical, modifier, ratio, Ethiopic (two), Khmer, Armenian, Mongolian and Syriac.
const COLONS: [char; 12] = [
    ':', '：', '﹕', '︓', '꞉', '∶', '፥', '፦', '៖', '՝', '᠄', '܃',
];
/// Latin, full-width, Spanish, Arabic, Armenian and Ethiopic.
const QUESTION_MARKS: [char; 6] = ['?', '？', '¿', '؟', '՞', '፧'];

/// Words that ask the reader for something, by language, with `|` between them. They are matched in
/// lower case. A space stands for the start or the end of a word, and a full stop for the end of a sentence.
const REQUESTS: [&str; 9] = [
    " please | yes | y n | if you | once you | when you | until you | after you | do you | would you | can you \
     | could you | shall i | should i | may i | approve | approval | permission to | confirmation | consent \
     | go ahead .| let me know | tell me | send me | give me |. reply |. answer |. respond |. type |. enter \
     |. choose |. confirm | to confirm .| are you | say so | awaiting | waiting for your | your decision \
     | your choice | your answer | your go ahead | your ok | an ok | explicit ok | with ok ",
    "请|您|是否继续|等待确认",
    " пожалуйста | подтвердите | введите | ответьте | напишите | укажите | если вы ",
    " por favor | confirme | confirma | escribe | escriba | responde | responda | digite ",
    " bitte | bestätigen sie | antworte | antworten sie | geben sie | wenn du | wenn sie ",
    " veuillez | vous plaît | te plaît | confirmez | tapez | répondez | si vous ",
    " per favore | conferma | digita | rispondi ",
    "ください|よろしいですか",
    "주세요|하시겠",
];

/// Whether `prose` ends by announcing a step, with a colon and nothing after it.
pub(super) fn announces_step(prose: &str) -> bool {
    let mut lines = prose.lines().rev().filter(|line| !line.trim().is_empty());
    let line = lines.next().unwrap_or_default();
    let is_decoration =
        |c: char| c.is_whitespace() || matches!(c, '*' | '_' | '\u{200e}' | '\u{200f}');
    let Some(words) = line.trim_end_matches(is_decoration).strip_suffix(COLONS) else {
        return false;
    };
    // Such as `:tada:`.
    let is_emoji = words
        .rsplit(' ')
        .next()
        .is_some_and(|word| word.starts_with(':'));
    if is_emoji
        || !words.contains(char::is_alphabetic)
        || line.chars().nth(MAX_LINE_CHARS).is_some()
    {
        return false;
    }
    let follows_question = lines.next().is_some_and(|line| {
        line.trim_end_matches(is_decoration)
            .ends_with(QUESTION_MARKS)
    });
    !follows_question && !addresses_user(words)
}

fn addresses_user(line: &str) -> bool {
    // What stands in code spans is a command or a name.
    let outside_code: String = line.split('`').step_by(2).collect();
    let mut spaced = String::from(". ");
    for word in outside_code.to_lowercase().split_whitespace() {
        for part in word
            .split(|c: char| !c.is_alphanumeric())
            .filter(|part| !part.is_empty())
        {
            spaced.extend([part, " "]);
        }
        if word.ends_with(['.', '!']) {
            spaced.push_str(". ");
        }
    }
    spaced.push('.');
    // This is the Chinese word for a request, such as an HTTP request. Its first character means "please".
    let spaced = spaced.replace("请求", "");
    outside_code.contains(QUESTION_MARKS)
        || REQUESTS
            .iter()
            .flat_map(|words| words.split('|'))
            .any(|request| spaced.contains(request))
}

#[cfg(test)]
mod tests {
    use super::announces_step;

    #[test]
    fn a_step_is_announced() {
        for prose in [
            "Let me open the file:",
            "Let me confirm that the tests pass:",
            "I'll check that for you:",
            "OK. Now the tests:",
            "Let me look at the type of `x?`:",
            "Now the reply handler:\n",
            "我来看看这个请求：",
            "Сейчас открою файл:",
        ] {
            assert!(announces_step(prose), "{prose}");
        }
    }

    #[test]
    fn a_request_to_the_user_is_no_step() {
        for prose in [
            "This would wipe the database. Type yes to confirm:",
            "That overwrites the remote history. Please confirm before I continue:",
            "A restart drops all connections. If you agree, answer with OK:",
            "Delete all 40 branches? [y/N]:",
            "Shall we drop the table?\n\n**Your choice:**",
            "Enter the name of the host to wipe:",
            "All uncommitted work would be lost. To go on, I need an explicit OK:",
            "这将删除所有数据，请确认：",
            "Это удалит базу. Подтвердите:",
            "Esto borra todo. Escribe sí:",
        ] {
            assert!(!announces_step(prose), "{prose}");
        }
    }
}
