//! A fuzzer's input, read as a series of choices.

/// Hands out an input piece by piece, and zeros once it is used up.
pub(crate) struct Script<'a>(&'a [u8]);

impl<'a> Script<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self(input)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    pub(crate) fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    /// A number of two bytes.
    pub(crate) fn number(&mut self) -> usize {
        u16::from_be_bytes([self.byte(), self.byte()]).into()
    }

    /// A number below `bound`, from one byte.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub(crate) fn pick<'b, T>(&mut self, choices: &'b [T]) -> &'b T {
        &choices[self.below(choices.len())]
    }

    /// What [`chunk`] wrote.
    pub(crate) fn chunk(&mut self) -> &'a [u8] {
        let len = self.number();
        self.take(len)
    }

    pub(crate) fn rest(&mut self) -> &'a [u8] {
        self.take(usize::MAX)
    }

    /// `original` after up to three edits. A zero byte asks for none.
    pub(crate) fn alter(&mut self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        for _ in 0..self.below(4) {
            let kind = self.byte();
            let distance = self.number() % (bytes.len() + 1);
            // Headers are near the start, and signatures near the end.
            let at = if kind & 1 == 0 { distance } else { bytes.len() - distance };
            let operand = self.byte();
            let span = at..bytes.len().min(at + usize::from(operand % 40));
            match (kind >> 1) % 6 {
                0 | 1 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= operand),
                2 => drop(bytes.splice(span.clone(), self.take(span.len()).iter().copied())),
                3 => drop(bytes.splice(at..at, self.take(span.len() + 1).iter().copied())),
                4 => drop(bytes.drain(span)),
                _ => bytes.truncate(at),
            }
        }
        bytes
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(len.min(self.0.len()));
        taken
    }
}

/// `bytes` with their length, for a seed.
pub(crate) fn chunk(bytes: &[u8]) -> Vec<u8> {
    let len = u16::try_from(bytes.len()).expect("a seed's parts are short");
    [&len.to_be_bytes(), bytes].concat()
}

/// Seeds for a target in which any bytes are a valid script: random, and half of them small.
pub(crate) fn random_scripts(count: u64, len: usize) -> Vec<Vec<u8>> {
    let script = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..len).map(|_| if random.bool() { random.u8(..4) } else { random.u8(..) }).collect()
    };
    (0..count).map(script).collect()
}
