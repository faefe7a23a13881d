"""Channel files: `source.ChannelFile` reads them and `writing.write_pairs` writes them."""
