"""The size of each job, which all contenders share."""

NEW_TOKENS, BEAMS, NO_REPEAT = 24, 4, 3
PROMPT_COUNT = 16
GENERATION_BATCH_SIZES = (1, PROMPT_COUNT)
RGCN_STEPS = 4
