/* SPDX-License-Identifier: BSD-3-Clause */

/* Key files as people save them, and what is said of those that are wrong */

#include "unit_test.h"

#include <common/sealing.h>

extern "C" {
#include <uct/ib/ccbuf/crypto/keyfile.h>
}

namespace ccbuf {

class unit_keyfile : public unit_test {
protected:
    /* One key, spelled by the base64 command, that needs both odd digits */
    const std::string HEX    = "fbefbeffffff00108310518720928b30"
                               "d38f41149351559761969b71d79f8218";
    const std::string BASE64 = "++++////ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghg=";
    const std::string OTHER  = key_line(1).substr(0, 64);

    std::string raw() const
    {
        std::string key;

        for (size_t i = 0; i < HEX.size(); i += 2) {
            key += static_cast<char>(std::stoi(HEX.substr(i, 2), nullptr, 16));
        }

        return key;
    }

    static std::string utf16(const std::string &text, bool is_big_endian)
    {
        std::string wide = is_big_endian ? "\xfe\xff" : "\xff\xfe";

        for (char c : text) {
            wide += is_big_endian ? std::string{'\0', c} : std::string{c, '\0'};
        }

        return wide;
    }

    static std::string
    utf16_units(const std::u16string &units, bool is_big_endian)
    {
        std::string wide;

        for (char16_t unit : units) {
            char high = static_cast<char>(unit >> 8);
            char low  = static_cast<char>(unit);

            wide += is_big_endian ? std::string{high, low} :
                                    std::string{low, high};
        }

        return wide;
    }

    static bool parse(const std::string &content, uct_ccbuf_keyfile_t *file)
    {
        bytes data(content.begin(), content.end());

        return uct_ccbuf_keyfile_parse(data.data(), data.size(), file) != 0;
    }

    static void expect_keys(const std::string &content,
                            const std::vector<std::string> &expected)
    {
        SCOPED_TRACE(testing::PrintToString(content));
        uct_ccbuf_keyfile_t file = {};
        std::vector<std::string> keys;

        ASSERT_TRUE(parse(content, &file)) << file.fault;
        for (unsigned i = 0; i < file.count; ++i) {
            keys.push_back(to_hex(file.keys[i], sizeof(file.keys[i])));
        }
        EXPECT_EQ(expected, keys);
    }

    static void expect_fault(const std::string &content, const char *words)
    {
        const size_t quote       = 6;
        uct_ccbuf_keyfile_t file = {};

        ASSERT_FALSE(parse(content, &file)) << words;
        std::string fault = file.fault;

        EXPECT_EQ(0U, file.count);
        EXPECT_NE(std::string::npos, fault.find(words)) << fault;
        for (size_t i = 0; (i + quote) <= content.size(); ++i) {
            ASSERT_EQ(std::string::npos, fault.find(content.substr(i, quote)))
                    << "it quotes the file: " << fault;
        }
    }
};

TEST_F(unit_keyfile, raw_bytes_are_taken_as_they_are)
{
    for (const std::string start :
         {"", "\n", "#", " ", "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) {
        std::string key = (start + raw()).substr(0, 31) + "\n";

        expect_keys(key, {to_hex(key.data(), key.size())});
    }

    expect_keys(raw(), {HEX});
}

TEST_F(unit_keyfile, every_spelling_line_end_and_encoding)
{
    std::string upper = HEX, url = "----____" + BASE64.substr(8);

    for (char &c : upper) {
        c = static_cast<char>(toupper(c));
    }

    for (const std::string &key :
         {HEX, upper, "0x" + HEX, "0X" + upper, BASE64, BASE64.substr(0, 43),
          url, url.substr(0, 43), " \t" + HEX + "\t "}) {
        for (const char *end : {"", "\n", "\r\n", "\r", "\n\n"}) {
            expect_keys(key + end, {HEX});
            expect_keys("\xef\xbb\xbf" + key + end, {HEX});
            expect_keys(utf16(key + end, false), {HEX});
            expect_keys(utf16(key + end, true), {HEX});
        }
    }
}

TEST_F(unit_keyfile, several_keys_keep_their_order_among_comments)
{
    expect_keys("# cl\xc3\xa9s\r\n\r\n" + OTHER + " # new\r\n#" + HEX + "\n" +
                        BASE64 + "#old",
                {OTHER, HEX});
}

TEST_F(unit_keyfile, a_comment_may_hold_any_bytes)
{
    for (unsigned byte = 0; byte < 256; ++byte) {
        std::string comment = "#" + std::string(1, static_cast<char>(byte)) +
                              OTHER + "\n";

        if ((byte != '\n') && (byte != '\r')) {
            expect_keys(comment + HEX + comment + BASE64, {HEX, HEX});
        }
    }
}

TEST_F(unit_keyfile, a_utf16_comment_may_hold_any_units)
{
    /* Among them units with a byte that reads as a line end, a surrogate pair,
     * and each half of one alone */
    for (const std::u16string units :
         {u"\u00e9", u"\u010a", u"\u0a0d", u"\u2028", u"\ufeff", u"\xffff",
          u"\U0001f511", u"\xd83d", u"\xdd11"}) {
        for (bool is_big_endian : {false, true}) {
            std::string odd = utf16_units(units, is_big_endian);

            expect_keys(utf16("#", is_big_endian) + odd +
                                utf16(OTHER + "\n" + HEX + "#", is_big_endian)
                                        .substr(2) +
                                odd,
                        {HEX});
        }
    }
}

TEST_F(unit_keyfile, a_utf16_unit_in_a_key_is_neither_dropped_nor_cut_to_a_byte)
{
    for (const std::u16string unit : {u"\u0130", u"\u3000", u"\xd830"}) {
        for (bool is_big_endian : {false, true}) {
            std::string odd = utf16_units(unit, is_big_endian);

            expect_fault(utf16(HEX.substr(1), is_big_endian) + odd,
                         "line 1, of 64 characters, is not plain ascii");
            expect_fault(utf16(HEX, is_big_endian) + odd,
                         "line 1, of 65 characters, is not plain ascii");
        }
    }
}

TEST_F(unit_keyfile, utf16_that_is_cut_short_or_has_no_mark_is_refused)
{
    expect_fault(utf16(HEX, false).substr(2), "is not plain ascii");
    expect_fault(utf16(HEX, true) + '\0', "is not plain ascii");
}

TEST_F(unit_keyfile, a_raw_key_may_look_like_utf16)
{
    std::string key = utf16("fifteen letters", false);

    expect_fault(key, "ambiguous");
    key.back() = '\xd8';
    expect_keys(key, {to_hex(key.data(), key.size())});
}

TEST_F(unit_keyfile, the_limits_are_exact)
{
    std::string padded = HEX + "\n";
    std::vector<std::string> keys;
    std::string lines;

    for (unsigned i = 0; i < UCT_CCBUF_MAX_JOB_KEYS; ++i) {
        lines += key_line(i);
        keys.push_back(key_line(i).substr(0, 64));
    }
    expect_keys(lines, keys);
    expect_fault(lines + HEX, "more than 16 keys");

    padded.resize(UCT_CCBUF_MAX_KEYFILE, '#');
    expect_keys(padded, {HEX});
    expect_fault(padded + "#", "too long: the limit is 8192");
}

TEST_F(unit_keyfile, a_missing_key_is_named)
{
    for (const char *content : {"", "\n", "\xef\xbb\xbf", "#\n \n#xyzzy\n"}) {
        expect_fault(content, "holds no key");
    }
}

TEST_F(unit_keyfile, a_key_of_zeros_is_refused)
{
    expect_fault(std::string(32, '\0'), "key 1 is all zeros");
    expect_fault(HEX + "\n" + std::string(64, '0'), "key 2 is all zeros");
}

TEST_F(unit_keyfile, a_wrong_length_is_named)
{
    expect_fault(raw().substr(1), "too short: it has 31 bytes");
    expect_fault(raw() + "\n", "too long: it has 33 bytes");
    expect_fault(raw() + raw(), "too long for a raw key (64 bytes");
    expect_fault(HEX.substr(1), "too short: it has 63 hex digits");
    expect_fault(HEX.substr(32) + "\n", "too short: it has 32 hex digits");
    expect_fault(HEX + "00", "too long: it has 66 hex digits");
    expect_fault(BASE64.substr(0, 22) + "==", "too short");
    expect_fault(BASE64.substr(0, 43) + "AAAAA", "not a key");
}

TEST_F(unit_keyfile, text_of_a_raw_keys_length_is_ambiguous)
{
    expect_fault(HEX.substr(32), "ambiguous");
    expect_fault("correct-horse-battery-staple-01\n", "ambiguous");
}

TEST_F(unit_keyfile, a_key_pasted_with_invisible_characters_names_its_line)
{
    expect_fault("\x1b[32m" + HEX + "\x1b[0m\n", "line 1, of 73 characters");
    expect_fault(BASE64 + "\xc2\xa0\n", "line 1, of 46 characters");
}

TEST_F(unit_keyfile, one_bad_line_spoils_the_file_and_is_named)
{
    /* The last has stray bits in its last digit */
    for (const std::string &bad :
         {HEX.substr(1) + "g", HEX + " " + OTHER, "\"" + HEX + "\"",
          "KEY=" + HEX, "\x1b[32m" + HEX + "\x1b[0m", BASE64 + "=",
          "*" + BASE64.substr(1), BASE64.substr(0, 42) + "h="}) {
        expect_fault(OTHER + "\r\n\r\n" + bad + "\r\n" + HEX, "line 3");
        expect_fault(utf16("#\n" + bad, false), "line 2");
        expect_fault("# cl\xc3\xa9s\n" + bad, "line 2");
    }
}

} // namespace ccbuf
