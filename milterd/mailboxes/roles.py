"""What a folder is for. The nightly job and Dovecot's hook (`learn.sieve`) both decide it by this rule.

A special-use flag (RFC 6154) decides first. A folder without one goes by its name and the names of the
folders above it. No list of names is ever whole, so an unknown folder may well be a Trash: it gets a
role of its own, and a move into it is no rescue.
"""

import base64
import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache

from milterd.core.settings import Mailboxes

INBOX = "INBOX"
USUAL = "$usual"  # in a setting, stands for the usual names


class Role(IntEnum):
    """Within a nested name the highest wins: Trash/Junk is trash, and Archive/Spam is junk.

    The numbers are stored, so they never change.
    """

    OTHER = -1
    WANTED = 0  # the inbox and archives
    SENT = 1
    DRAFTS = 2
    JUNK = 3
    TRASH = 4


SPECIAL_USE = {
    Role.TRASH: "\\Trash",
    Role.JUNK: "\\Junk",
    Role.DRAFTS: "\\Drafts",
    Role.SENT: "\\Sent",
    Role.WANTED: "\\Archive",
}
USUAL_NAMES = {
    Role.JUNK: """Junk, Spam, Junk E-mail, Junk Email, Junk Mail, Junk-E-Mail, Bulk Mail, Spamverdacht,
        Unerwünscht, Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
        Posta indesiderata, Indesiderata, Lixo eletrônico, Lixo eletrónico, Ongewenste e-mail, Ongewenst,
        Skräppost, Uønsket e-post, Søppelpost, Uønsket mail, Roskaposti, Wiadomości-śmieci, Niechciane,
        Nevyžádaná pošta, Levélszemét, Önemsiz, Спам, Нежелательная почта, 迷惑メール, 垃圾邮件, 垃圾郵件,
        스팸함, 정크 메일, Небажана пошта, Нежелана поща, Nevyžiadaná pošta, Neželena pošta,
        E-mail nedorit, Mesaje nesolicitate, Correu brossa, Gereksiz, Önemsiz E-posta, Ανεπιθύμητα,
        Ανεπιθύμητη αλληλογραφία, Rämpspost, Mēstules, Šlamštas, Thư rác, Bezvrijedna pošta, דואר זבל""",
    Role.TRASH: """Trash, Bin, Deleted, Deleted Items, Deleted Messages, Expunged, Papierkorb,
        Gelöschte Elemente, Gelöschte Objekte, Gelöscht, Corbeille, Éléments supprimés, Papelera,
        Elementos eliminados, Cestino, Posta eliminata, Lixeira, Lixo, Itens excluídos, Itens eliminados,
        Prullenbak, Verwijderde items, Papperskorg, Papperskorgen, Borttagna objekt, Papirkurv, Slettet post,
        Slettede elementer, Roskakori, Poistetut, Kosz, Elementy usunięte, Koš, Odstraněná pošta, Kuka,
        Törölt elemek, Çöp kutusu, Корзина, Удаленные, Удалённые, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除,
        已删除邮件, 垃圾桶, 휴지통, 지운 편지함, Кошик, Видалені, Смітник,
        Кошче, Изтрити, Coș de gunoi, Coş de gunoi, Gunoi, Elemente șterse, Kôš, Odstránené položky, Smeti,
        Smeće, Paperera, Çöp, Silinmiş Öğeler, Κάδος, Διαγραμμένα, Prügikast, Miskaste, Šiukšlinė, Sampah,
        Thùng rác, אשפה, المهملات""",
    Role.SENT: """Sent, Sent Items, Sent Messages, Sent Mail, sent-mail, Gesendet, Gesendete Elemente,
        Gesendete Objekte, Envoyés, Éléments envoyés, Messages envoyés, Enviados, Enviadas,
        Elementos enviados, Itens enviados, Inviata, Inviati, Posta inviata, Verzonden, Verzonden items,
        Skickat, Sendt, Sendt post, Sendte elementer, Lähetetyt, Wysłane, Elementy wysłane, Odeslané,
        Odeslaná pošta, Elküldött elemek, Отправленные, 送信済み, 送信済みアイテム, 已发送, 已发送邮件,
        寄件備份, 보낸 편지함, Надіслані, Изпратени, Trimise, Elemente trimise, Odoslané, Odoslaná pošta,
        Poslano, Enviats, Gönderilmiş Öğeler, Gönderilenler, Απεσταλμένα, Terkirim""",
    Role.DRAFTS: """Drafts, Draft, Templates, Outbox, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos,
        Concepten, Utkast, Kladder, Luonnokset, Kopie robocze, Wersje robocze, Koncepty, Piszkozatok,
        Taslaklar, Черновики, 下書き, 草稿, 草稿箱, 임시 보관함, Чернетки, Чернови, Ciorne, Schițe, Osnutki,
        Skice, Esborranys, Πρόχειρα""",
    Role.WANTED: """Archive, Archives, Archived, Saved, saved-messages, Archiv, Archivo, Archivados, Archivio,
        Arquivo, Arquivo Morto, Archief, Arkiv, Arkisto, Archiwum, Archív, Archívum, Arhivă, Arşiv, Архив,
        Архів, アーカイブ, 归档, 存档, 封存""",
}
ENCODED = re.compile(r"&([A-Za-z0-9+,]*)-")


def role_of(path: Sequence[str], settings: Mailboxes, special_use: Iterable[str] = ()) -> Role:
    """`path` leads from the mailbox to the folder. Maildir++ nests with dots, and LAYOUT=fs with slashes."""
    flagged = role_of_flags(special_use)
    return _role_of_name("/".join(path), settings) if flagged is None else flagged


def role_of_flags(special_use: Iterable[str]) -> Role | None:
    flags = {flag.lower() for flag in special_use}
    return next((role for role, flag in SPECIAL_USE.items() if flag.lower() in flags), None)


def names_of(role: Role, settings: Mailboxes) -> list[str]:
    chosen: tuple[str, ...] | None = getattr(settings, role.name.lower())
    usual = [name.strip() for name in USUAL_NAMES[role].split(",")]
    names = (USUAL,) if chosen is None else chosen
    return [name for each in names for name in (usual if each == USUAL else [each])]


def decoded(name: str) -> str:
    """From IMAP's modified UTF-7 (RFC 3501, 5.1.3), in which Maildirs have their names too."""
    return ENCODED.sub(_decoded_run, name)


def levels(name: str) -> str:
    """With a slash before and after each level."""
    return f"/{unicodedata.normalize('NFC', name).replace('.', '/').strip('/')}/"


@lru_cache(maxsize=4096)
def _role_of_name(path: str, settings: Mailboxes) -> Role:
    name = levels(decoded(path) or INBOX).casefold()
    if name == levels(INBOX).casefold():
        return Role.WANTED
    return max((role for role, known in _known_names(settings) if known in name), default=Role.OTHER)


@lru_cache(maxsize=1)
def _known_names(settings: Mailboxes) -> list[tuple[Role, str]]:
    return [(role, levels(name).casefold()) for role in USUAL_NAMES for name in names_of(role, settings)]


def _decoded_run(run: re.Match[str]) -> str:
    try:
        return base64.b64decode(run[1] + "==", "+,").decode("utf-16-be") or "&"
    except ValueError:
        return run[0]
