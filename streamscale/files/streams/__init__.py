"""The bytes of a file: unpacked, decoded, and cut into blocks of whole lines."""
