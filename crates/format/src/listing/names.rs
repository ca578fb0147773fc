//! Which names of a listing stay plain names on the system that extracts it.

/// How a system reads paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Unix,
    Windows,
}

impl Dialect {
    /// Cygwin is a Unix that also takes Windows' paths.
    pub(super) const HERE: Self =
        if cfg!(any(windows, target_os = "cygwin")) { Self::Windows } else { Self::Unix };

    /// Whether `name` stands for one entry of a folder, and for nothing else.
    pub(super) fn is_plain(self, name: &[u8]) -> bool {
        let is_plain_on_unix = !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        is_plain_on_unix && (self == Self::Unix || is_plain_on_windows(name))
    }
}

/// `\` separates, `:` names a drive or a stream, a last dot or space is dropped, and some names are devices.
fn is_plain_on_windows(name: &[u8]) -> bool {
    let Ok(name) = str::from_utf8(name) else { return false };
    let is_special = |c: char| c < ' ' || r#"\:*?"<>|"#.contains(c);
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT"));
    let is_device = matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|number| number.chars().map(char::is_numeric).eq([true]));
    !name.contains(is_special) && !name.ends_with(['.', ' ']) && !is_device
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_windows_reads_as_more_than_a_name_is_refused_only_there() {
        for name in
            [r"..\x", r"a\b", "C:", "C:x", "a:stream", ".. ", "a.", "nul", "Com1.txt", "LPT²"]
        {
            assert!(Dialect::Unix.is_plain(name.as_bytes()), "{name}");
            assert!(!Dialect::Windows.is_plain(name.as_bytes()), "{name}");
        }
        for name in ["a.txt", ".git", "console", "com10", "ünï code"] {
            assert!(Dialect::Windows.is_plain(name.as_bytes()), "{name}");
        }
    }
}
