//! Reads an input as a series of choices. Once it has run out, each is zero.

pub(super) struct Choices<'a>(pub &'a [u8]);

impl<'a> Choices<'a> {
    /// Up to `most` bytes as they are.
    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).unwrap_or_default()
    }

    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, mut array) = (self.bytes(N), [0; N]);
        array[..bytes.len()].copy_from_slice(bytes);
        array
    }

    pub fn byte(&mut self) -> u8 {
        self.array::<1>()[0]
    }

    pub fn word(&mut self) -> u64 {
        u64::from_le_bytes(self.array())
    }

    /// `end` is at most 65,536.
    pub fn below(&mut self, end: usize) -> usize {
        if end <= 256 { usize::from(self.byte()) % end } else { usize::from(u16::from_le_bytes(self.array())) % end }
    }

    /// It is false once the input has run out.
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 1
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Mostly one that means something to the protocol, or lies at a limit.
    pub fn number(&mut self) -> u64 {
        match self.below(8) {
            7 => self.word(),
            6 => self.below(5000) as u64,
            _ => self.pick(&[0, 0, 1, 2, 4, 5, 32, 100, 300, 2000, 1 << 32, u64::MAX]),
        }
    }

    /// Flips one bit, most often near the start, where the headers are.
    pub fn flip_in(&mut self, bytes: &mut [u8]) {
        let reach = if self.one_in(4) { bytes.len() } else { bytes.len().min(48) };
        if reach > 0 {
            bytes[self.below(reach)] ^= 1 << self.below(8);
        }
    }
}
