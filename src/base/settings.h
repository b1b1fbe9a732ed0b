/* Settings from the environment. Each function returns a string that the caller frees. */
#pragma once

/* The variable `name` without the spaces and quotes around it, or NULL if it is unset or empty. */
char *setting_read(const char *name);

/* BURRO_<suffix>, or else OLLAMA_<suffix>. */
char *setting_read_shared(const char *suffix);

/* The user's home folder. */
char *setting_user_folder(void);

/* Where burro writes everything but models: BURRO_HOME, or ~/.burro. It may not exist yet. */
char *setting_burro_folder(void);
