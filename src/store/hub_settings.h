/* The variables and files that Hugging Face's own tools read. */
#pragma once

#include "base/error.h"

/* HF_ENDPOINT without a final slash, or the public hub. The caller frees it. */
char *hub_setting_endpoint(void);

/* HF_TOKEN, or else what `hf auth login` saved, or else NULL. The caller frees it. */
burro_status hub_setting_token(char **token, burro_error *err);

/* HF_HUB_DOWNLOAD_TIMEOUT. */
double hub_setting_stall_seconds(void);
