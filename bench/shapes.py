"""The extents that the models and their inputs share."""

TOKENS = 128
BERT_VOCABULARY = 30522

PROMPT = 2048
LLAMA_VOCABULARY = 8192
LLAMA_LAYERS = 8
SHARED_HEADS = 4
HEAD = 64

MELS = 80
