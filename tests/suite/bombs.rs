//! Input that is small on disk and huge, deep or slow when read.
