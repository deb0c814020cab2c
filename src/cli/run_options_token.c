/* The secret that a job's nodes prove to each other. It never appears in a message. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/run_settings.h"

#define UTF8_BOM "\xef\xbb\xbf"

enum {
    TOKEN_LIMIT = 4096
};

static int keep_token(Settings *settings, const char *text, Error *error) {
    if (text_starts_with(text, UTF8_BOM))
        text += strlen(UTF8_BOM);
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length == 0)
        return error_set(error, -EINVAL, "the token is empty");
    settings->config->cluster.token = settings_keep(settings, xstrndup(text, length));
    return 0;
}

int token_read_file(Settings *settings, const char *path, Error *error) {
    AUTO_BUFFER Buffer contents = {0};
    int result = file_read(path, TOKEN_LIMIT, &contents);
    if (result == -EFBIG)
        return error_set(error, result, "a token has %d bytes at most", TOKEN_LIMIT);
    if (result < 0)
        return error_set(error, result, "cannot read the file: %m");
    if (strlen(buffer_text(&contents)) != contents.length)
        return error_set(error, -EINVAL,
                         "the file is not UTF-8 text; `openssl rand -hex 32` makes a token that is");
    return keep_token(settings, buffer_text(&contents), error);
}

int token_read_variable(Settings *settings, Error *error) {
    const char *text = getenv("HEELER_TOKEN");
    if (!text || settings->config->cluster.token || keep_token(settings, text, error) == 0)
        return 0;
    /* Most likely a secret failed to arrive, and going on would leave the job open. */
    return error_set(error, -EINVAL, "HEELER_TOKEN is empty; give it the secret, or unset it");
}
